/* A started device, and its memory. */
#ifndef WK_CUDA_GPU_H
#define WK_CUDA_GPU_H

#include <pthread.h>

#include "core/launch.h"
#include "cuda/cuda.h"
#include "cuda/libraries.h"

typedef struct wk_gpu {
  atomic_bool started;
  wk_device device;
  wk_cuda_properties properties;
  void *context;                  /* the primary one, which a host that uses CUDA's runtime shares */
  wk_fault *fault;                /* pinned, so the host reads it with no copy */
  wk_fault *fault_for_kernels;    /* the same memory, by the device's address */
  void *streams[WK_CUDA_STREAMS]; /* NULL is the default stream */
  _Atomic int64_t streams_made;
  pthread_mutex_t lock;   /* for making streams and handles, and for each use of cuDNN's */
  _Atomic(void *) cublas; /* handles, made on first use */
  void *cudnn;
  struct wk_cudnn_plan *plans; /* under the lock, the latest used first */
} wk_gpu;

extern wk_gpu wk_gpus[WK_MAX_DEVICES];

/* While a graph is recorded, launches go to its stream, and memory that they give back stays with it. */
typedef struct wk_cuda_capture {
  void *stream;
  struct wk_cuda_block *scratch;
  struct wk_cuda_kept *kept;
} wk_cuda_capture;

typedef struct wk_cuda_choices {
  wk_cuda_capture *capture; /* NULL unless this thread is recording */
  int8_t device;
  uint8_t streams[WK_MAX_DEVICES];
} wk_cuda_choices;

extern _Thread_local wk_cuda_choices wk_cuda_current;

/* Starts the device if need be. NULL on failure. */
wk_gpu *wk_gpu_of(wk_device device);

/* Calls to the driver lie between these two, so that the host's own context is current again afterwards.
   wk_gpu_leave follows only a wk_gpu_enter that succeeded, and returns `ok`. */
bool wk_gpu_enter(const wk_gpu *gpu);
bool wk_gpu_leave(bool ok);

static inline wk_cuda_stream wk_gpu_stream(const wk_gpu *gpu) {
  return (wk_cuda_stream){gpu->device, wk_cuda_current.streams[gpu->device.index]};
}
static inline void *wk_gpu_stream_handle(const wk_gpu *gpu) {
  return wk_cuda_current.capture ? wk_cuda_current.capture->stream : gpu->streams[wk_gpu_stream(gpu).number];
}

/* Reports, once, what a kernel has met. Every wait for the device ends with this. */
bool wk_gpu_check_fault(wk_gpu *gpu);

/* wk_cuda_event_synchronize, but leaving any fault for a caller that can report it. */
bool wk_cuda_event_wait(const wk_cuda_event *event);

bool wk_cuda_allocate(wk_storage *storage);
bool wk_cuda_allocate_pinned(wk_storage *storage);
void wk_cuda_trim(wk_device device);
/* Returns a capture's scratch to the cache. */
void wk_cuda_give_back(struct wk_cuda_block *scratch);
/* Notes that a stream uses the storage, so that its memory is not reused before that stream is done with it. */
void wk_cuda_note_use(wk_storage *storage, wk_cuda_stream stream);
/* For wick's pinned memory, the event that marks the end of its latest copy. Otherwise NULL. */
wk_cuda_event *wk_cuda_fence_of(wk_storage *storage);

wk_recording *wk_cuda_record(wk_device device, bool (*launch_all)(void *), void *context);
/* If a graph is being recorded, makes the object last as long as it does. */
bool wk_cuda_keep_for_graph(void *object);
bool wk_cuda_can_replay(const wk_recording *recording);
bool wk_cuda_replay(const wk_recording *recording);

#endif
