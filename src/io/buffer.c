#include "io/buffer.h"

#include <string.h>

#include "core/error.h"
#include "core/os.h"

enum { FIRST_CAPACITY = 256 };

static void free_bytes(void *buffer) { wk_free(((wk_buffer *)buffer)->at); }

wk_buffer *wk_buffer_new(void) {
  wk_buffer *buffer = wk_object_new(sizeof *buffer, free_bytes);
  if (!buffer) return NULL;
  buffer->length = 0;
  buffer->capacity = FIRST_CAPACITY;
  buffer->at = wk_malloc(buffer->capacity);
  return buffer->at ? buffer : NULL;
}

void *wk_buffer_extend(wk_buffer *buffer, size_t bytes) {
  if (!buffer) return NULL;
  if (bytes > buffer->capacity - buffer->length) {
    size_t capacity = buffer->length + (bytes > buffer->capacity ? bytes : buffer->capacity);
    char *larger = wk_malloc(capacity);
    if (!larger) return NULL;
    memcpy(larger, buffer->at, buffer->length);
    wk_free(buffer->at);
    buffer->at = larger;
    buffer->capacity = capacity;
  }
  buffer->length += bytes;
  return buffer->at + buffer->length - bytes;
}

bool wk_buffer_append(wk_buffer *buffer, const void *data, size_t bytes) {
  void *end = wk_buffer_extend(buffer, bytes);
  if (end) memcpy(end, data, bytes);
  return end;
}

wk_buffer *wk_read_whole_file(const char *path) {
  wk_file *file = wk_file_open(path);
  if (!file) return NULL;
  if (file->size > WK_MAX_WHOLE_FILE) return wk_fail(WK_IO_ERROR, "Cannot read '%.400s': it is over 1 GB", path);
  wk_buffer *buffer = wk_buffer_new();
  if (!wk_buffer_extend(buffer, (size_t)file->size)) return NULL;
  int fault = wk_file_read(file, 0, buffer->at, file->size);
  return fault ? wk_fail(WK_IO_ERROR, "Cannot read '%.400s': %s", path, wk_file_fault_text(fault)) : buffer;
}
