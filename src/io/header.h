/* Reading and checking the header of a safetensors file, which nothing trusts. */
#ifndef WK_IO_HEADER_H
#define WK_IO_HEADER_H

#include "core/os.h"
#include "io/safetensors.h"

/* A file, or bytes in memory. */
typedef struct wk_source {
  const wk_file *file; /* or NULL */
  const char *bytes;
  int64_t size;
} wk_source;

/* As wk_file_read. */
int wk_source_read(const wk_source *source, int64_t offset, void *to, int64_t bytes);
/* Fills a new cpu tensor from bytes that are known to be there. NULL passes through. */
bool wk_source_fill(const wk_source *source, int64_t offset, wk_tensor *to);
/* Records an IOError that names the source and a cause, and returns false. */
bool wk_source_fail(const wk_source *source, const char *format, ...) WK_PRINTF(2);

typedef struct wk_stored_tensor {
  wk_string name;
  wk_ints shape;
  wk_dtype dtype;
  int64_t begin, end; /* in bytes from the start of the data */
} wk_stored_tensor;

typedef struct wk_header {
  wk_stored_tensor *tensors; /* in the order of their data, which they cover exactly */
  wk_note *metadata;
  size_t tensor_count, metadata_count;
  int64_t data_start;
} wk_header;

/* What it puts in the header belongs to the scope. */
bool wk_read_header(const wk_source *source, wk_header *header);

#endif
