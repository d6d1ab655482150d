/* Loads safetensors. Data is read rather than mapped, so that nothing done to the file later can reach a tensor. */
#include <stdlib.h>

#include "cpu/pool.h"
#include "io/header.h"
#include "ops/support.h"

enum { BYTES_PER_TASK = 1 << 20, STAGING_BYTES = 4 << 20 };

/* A stretch of the source, and where it goes. */
typedef struct piece {
  int64_t offset;
  int64_t bytes;
  int64_t bytes_before; /* in the pieces before this one */
  char *to;
  wk_dtype dtype;
} piece;

typedef struct reading {
  const wk_source *source;
  piece *pieces;
  size_t count;
  int64_t bytes;
  atomic_int fault;
} reading;

static void add_piece(reading *job, int64_t offset, wk_tensor *to) {
  int64_t bytes = to->numel * wk_element_size(to);
  job->pieces[job->count++] = (piece){offset, bytes, job->bytes, wk_data(to), to->dtype};
  job->bytes += bytes;
}

static const piece *piece_holding(const reading *job, int64_t byte) {
  size_t low = 0, high = job->count;
  while (high - low > 1) {
    size_t middle = low + (high - low) / 2;
    *(job->pieces[middle].bytes_before <= byte ? &low : &high) = middle;
  }
  return &job->pieces[low];
}

static void read_range(void *context, int64_t first, int64_t end, int worker) {
  (void)worker;
  reading *job = context;
  for (const piece *p = piece_holding(job, first); first < end && !job->fault; p++) {
    int64_t skipped = first - p->bytes_before;
    int64_t bytes = p->bytes - skipped < end - first ? p->bytes - skipped : end - first;
    char *to = p->to + skipped;
    int fault = wk_source_read(job->source, p->offset + skipped, to, bytes);
    if (fault) job->fault = fault;
    /* Kernels rely on a bool being 0 or 1. */
    if (!fault && p->dtype == WK_BOOL)
      for (int64_t i = 0; i < bytes; i++) to[i] = (char)(to[i] != 0);
    first += bytes;
  }
}

/* Much of the time goes to faulting in fresh pages, which threads do side by side. */
static bool read_pieces(reading *job) {
  if (job->bytes) wk_parallel(job->bytes, BYTES_PER_TASK, read_range, job);
  return !job->fault || wk_source_fail(job->source, "%s", wk_file_fault_text(job->fault));
}

bool wk_source_fill(const wk_source *source, int64_t offset, wk_tensor *to) {
  if (!to) return false;
  piece only;
  reading job = {.source = source, .pieces = &only};
  add_piece(&job, offset, to);
  return read_pieces(&job);
}

static bool convert_run(const wk_source *source, int64_t offset, wk_dtype stored, wk_tensor *to) {
  wk_tensor *staged = to ? wk_tensor_new(wk_shape(to), stored, WK_CPU_DEVICE) : NULL;
  return wk_source_fill(source, offset, staged) && wk_assign(to, staged);
}

/* Fills a tensor of another dtype or device a little at a time, so that the whole is never held twice. */
static bool convert(const wk_source *source, int64_t offset, wk_dtype stored, wk_tensor *to) {
  int64_t size = wk_dtypes[stored].size, step = STAGING_BYTES / size;
  bool ok = true;
  for (int64_t first = 0; ok && first < to->numel; first += step) {
    int64_t count = to->numel - first < step ? to->numel - first : step;
    wk_scope scope = wk_scope_open();
    ok = convert_run(source, offset + first * size, stored,
                     wk_tensor_over(to->storage, to->dtype, WK_INTS(count), WK_INTS(1), first));
    wk_scope_close(scope, NULL);
  }
  return ok;
}

static int by_text(const void *a, const void *b) {
  return wk_string_compare(*(const wk_string *)a, *(const wk_string *)b);
}

static bool load(const wk_source *source, wk_load_options options, wk_checkpoint *checkpoint) {
  if (options.casts && !wk_is_floating(options.dtype))
    return wk_fail(WK_TYPE_ERROR,
                   "Expected a floating dtype but got %s for option 'dtype'" WK_HINT
                   "it applies to the floating tensors alone; convert any other after loading",
                   wk_dtypes[options.dtype].name);
  wk_header header;
  if (!wk_read_header(source, &header)) return false;
  wk_named_tensor *tensors = wk_scratch(header.tensor_count, sizeof *tensors);
  reading direct = {.source = source, .pieces = wk_scratch(header.tensor_count, sizeof(piece))};
  if (!tensors || !direct.pieces) return false;

  if (options.names) qsort(options.names, options.name_count, sizeof *options.names, by_text);
  size_t count = 0;
  for (size_t i = 0; i < header.tensor_count; i++) {
    const wk_stored_tensor *stored = &header.tensors[i];
    if (options.names && !bsearch(&stored->name, options.names, options.name_count, sizeof *options.names, by_text))
      continue;
    wk_dtype dtype = options.casts && wk_is_floating(stored->dtype) ? options.dtype : stored->dtype;
    wk_tensor *tensor = wk_tensor_new(stored->shape, dtype, options.device);
    if (!tensor) return false;
    tensors[count++] = (wk_named_tensor){stored->name, tensor};
    if (!tensor->numel || options.device.type == WK_META) continue;
    int64_t offset = header.data_start + stored->begin;
    if (options.device.type == WK_CPU && dtype == stored->dtype) {
      add_piece(&direct, offset, tensor);
    } else if (!convert(source, offset, stored->dtype, tensor)) {
      return false;
    }
  }
  *checkpoint = (wk_checkpoint){tensors, header.metadata, count, header.metadata_count};
  return read_pieces(&direct);
}

bool wk_load(const char *path, wk_load_options options, wk_checkpoint *checkpoint) {
  wk_file *file = wk_file_open(path);
  return file && load(&(wk_source){.file = file, .size = file->size}, options, checkpoint);
}

bool wk_deserialize(wk_string bytes, wk_load_options options, wk_checkpoint *checkpoint) {
  return load(&(wk_source){.bytes = bytes.at, .size = (int64_t)bytes.length}, options, checkpoint);
}
