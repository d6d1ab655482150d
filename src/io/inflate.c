#include "io/inflate.h"

#include "core/library.h"

typedef struct z_stream {
  const char *next_in;
  unsigned avail_in;
  unsigned long total_in;
  char *next_out;
  unsigned avail_out;
  unsigned long total_out;
  const char *message;
  void *state;
  void *(*allocate)(void *context, unsigned count, unsigned size);
  void (*free)(void *context, void *memory);
  void *context;
  int data_type;
  unsigned long adler, reserved;
} z_stream;

#define ZLIB(X)                                                                                                        \
  X(int, inflateInit2_, (z_stream *, int window_bits, const char *version, int stream_size))                           \
  X(int, inflate, (z_stream *, int flush))                                                                             \
  X(unsigned long, crc32, (unsigned long, const char *, unsigned))
WK_LIBRARY(zlib, ZLIB, .title = "zlib", .files = {"libz.so.1"}, .package = "zlib1g")

enum { Z_OK = 0, Z_STREAM_END = 1, Z_MEM_ERROR = -4, Z_NO_FLUSH = 0, RAW_DEFLATE = -15 };
enum { CHUNK_BYTES = 1 << 16 };

/* zlib's memory belongs to the scope, so a stream needs no ending. */
static void *allocate(void *context, unsigned count, unsigned size) {
  (void)context;
  return wk_scratch(count, size);
}

static void leave_to_scope(void *context, void *memory) { (void)context, (void)memory; }

typedef struct inflation {
  const wk_source *source;
  wk_deflated unread;
  z_stream stream;
  char *input;
  unsigned long checksum;
} inflation;

static unsigned chunk_of(int64_t bytes) { return bytes < CHUNK_BYTES ? (unsigned)bytes : CHUNK_BYTES; }

static bool inflate_chunk(inflation *job, char *to, unsigned bytes) {
  z_stream *stream = &job->stream;
  stream->next_out = to;
  stream->avail_out = bytes;
  while (stream->avail_out) {
    if (!stream->avail_in) {
      stream->next_in = job->input;
      stream->avail_in = chunk_of(job->unread.packed_size);
      int fault = wk_source_read(job->source, job->unread.offset, job->input, stream->avail_in);
      if (fault) return wk_source_fail(job->source, "%s", wk_file_fault_text(fault));
      job->unread.offset += stream->avail_in;
      job->unread.packed_size -= stream->avail_in;
    }
    int status = zlib.inflate(stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) return false;
    if (status != Z_OK && (status != Z_STREAM_END || stream->avail_out))
      return wk_source_fail(job->source, "its compressed data is damaged (%s)" WK_HINT "fetch it again",
                            stream->message ? stream->message : "it ends early");
  }
  job->checksum = zlib.crc32(job->checksum, to, bytes);
  return true;
}

bool wk_inflate(const wk_source *source, wk_deflated data, int64_t skip, wk_tensor *to) {
  if (!to || !wk_library_open(&zlib_library, "Reading a compressed archive")) return false;
  inflation job = {source, data, {.allocate = allocate, .free = leave_to_scope}, wk_scratch(2, CHUNK_BYTES), 0};
  if (!job.input) return false;
  if (zlib.inflateInit2_(&job.stream, RAW_DEFLATE, "1", sizeof job.stream) != Z_OK)
    return wk_fail(WK_OUT_OF_MEMORY_ERROR, "zlib could not start");
  for (int64_t done = 0; done < skip; done += CHUNK_BYTES)
    if (!inflate_chunk(&job, job.input + CHUNK_BYTES, chunk_of(skip - done))) return false;
  int64_t bytes = to->numel * wk_element_size(to);
  for (int64_t done = 0; done < bytes; done += CHUNK_BYTES)
    if (!inflate_chunk(&job, (char *)wk_data(to) + done, chunk_of(bytes - done))) return false;
  return skip + bytes < data.size || job.checksum == data.checksum ||
         wk_source_fail(source, "its compressed data is damaged (the checksum is wrong)" WK_HINT "fetch it again");
}
