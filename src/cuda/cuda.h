/* The CUDA back end, as the rest of wick sees it. Nothing of NVIDIA's is opened until a device is asked for.
   A function that takes a device resolves it first, so an index of -1 means the thread's current one. */
#ifndef WK_CUDA_CUDA_H
#define WK_CUDA_CUDA_H

#include <stdatomic.h>

#include "core/device.h"

extern const wk_backend wk_cuda_backend;

/* Whether float32 products and convolutions may round their inputs to 10 bits of fraction, for the tensor cores. */
extern atomic_bool wk_cuda_allows_tf32;

/* 0 where there is no driver or no card. It starts no device. */
int wk_cuda_device_count(void);
/* Whether any device has been started. */
bool wk_cuda_is_initialized(void);
/* Sets the calling thread's current device. */
bool wk_cuda_set_device(wk_device device);

typedef struct wk_cuda_properties {
  char name[256];
  int major, minor, multiprocessors;
  size_t total_bytes;
} wk_cuda_properties;

/* NULL on failure. */
const wk_cuda_properties *wk_cuda_properties_of(wk_device device);
bool wk_cuda_memory_left(wk_device device, size_t *bytes);
/* Hands back the cached memory of every device, and the pinned memory. */
void wk_cuda_empty_cache(void);

/* Stream 0 is CUDA's default. The others are handed out in turn and last as long as the process. */
enum { WK_CUDA_STREAMS = 32 };

typedef struct wk_cuda_stream {
  wk_device device;
  int number;
} wk_cuda_stream;

bool wk_cuda_new_stream(wk_device device, wk_cuda_stream *stream);
bool wk_cuda_current_stream(wk_device device, wk_cuda_stream *stream);
/* Makes it the calling thread's current stream on its device. */
bool wk_cuda_set_stream(wk_cuda_stream stream);
/* Its CUstream, for a host that queues work of its own. */
bool wk_cuda_stream_handle(wk_cuda_stream stream, void **handle);
bool wk_cuda_stream_synchronize(wk_cuda_stream stream);
bool wk_cuda_stream_query(wk_cuda_stream stream, bool *finished);

/* A point in a stream's work. Start from all zero, but for `timed`. One that was never recorded counts as reached. */
typedef struct wk_cuda_event {
  void *handle;
  struct wk_gpu *gpu;
  bool timed;
} wk_cuda_event;

bool wk_cuda_event_record(wk_cuda_event *event, wk_cuda_stream stream);
/* Holds the stream's later work back until the event is reached. The host goes on at once. */
bool wk_cuda_stream_wait(wk_cuda_stream stream, const wk_cuda_event *event);
bool wk_cuda_event_synchronize(const wk_cuda_event *event);
bool wk_cuda_event_query(const wk_cuda_event *event, bool *reached);
/* Waits for both. */
bool wk_cuda_event_elapsed(const wk_cuda_event *start, const wk_cuda_event *end, float *milliseconds);
void wk_cuda_event_clear(wk_cuda_event *event);

#endif
