/* Bytes that grow at the end. A buffer belongs to the scope, and NULL passes through. */
#ifndef WK_IO_BUFFER_H
#define WK_IO_BUFFER_H

#include "core/object.h"
#include "io/json.h"

typedef struct wk_buffer {
  wk_object object;
  char *at; /* never NULL, and aligned for any type */
  size_t length, capacity;
} wk_buffer;

wk_buffer *wk_buffer_new(void);
/* Adds uninitialised bytes and returns the first of them. What was there may have moved. */
void *wk_buffer_extend(wk_buffer *buffer, size_t bytes);
bool wk_buffer_append(wk_buffer *buffer, const void *data, size_t bytes);

static inline wk_string wk_buffer_string(const wk_buffer *buffer) { return (wk_string){buffer->at, buffer->length}; }

enum { WK_MAX_WHOLE_FILE = 1 << 30 };

wk_buffer *wk_read_whole_file(const char *path);

#endif
