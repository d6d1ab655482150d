/* Streams and events. Work runs as late as CUDA allows, so a missing wait gives a wrong result every time. */
#define _GNU_SOURCE
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "stand_in.h"

enum { LONGEST_QUEUE = 4096 };

typedef struct work {
  work_function *run;
  bool aside;
  size_t bytes;
  struct work *next;
  alignas(max_align_t) char payload[];
} work;

typedef struct queue {
  int device;
  work *first, *last;
  uint64_t queued, finished;
  bool polled, capturing;
  struct queue *next; /* of the same device */
} queue;

typedef struct point {
  queue *stream; /* NULL if it was never recorded */
  uint64_t position;
} point;

typedef struct marker {
  int device;
  bool timed;
  point at;
  double milliseconds;
} marker;

static queue default_streams[DEVICES] = {{.device = 0}, {.device = 1}};
static int failures[DEVICES];

/* NULL unless it is the current device's. */
static queue *own_stream(void *handle) {
  int device = current_device();
  queue *stream = handle || device < 0 ? handle : &default_streams[device];
  return stream && stream->device == device ? stream : NULL;
}

static int reach(point goal) {
  LOCKED;
  queue *stream = goal.stream;
  if (!stream) return 0;
  while (stream->finished < goal.position) {
    work *next = stream->first;
    stream->first = next->next;
    if (!next->aside) expose_device(stream->device);
    if (!failures[stream->device]) failures[stream->device] = next->run(next->payload);
    stream->finished++;
    free(next);
  }
  expose_device(-1);
  return failures[stream->device];
}

static point end_of(queue *stream) { return (point){stream, stream->queued}; }

/* Every other poll finds the work done, so that both answers occur. */
static int poll(point goal) {
  LOCKED;
  if (!goal.stream || goal.stream->finished >= goal.position) return 0;
  goal.stream->polled = !goal.stream->polled;
  return goal.stream->polled ? CUDA_ERROR_NOT_READY : reach(goal);
}

static int add_work(void *stream, work_function *run, bool aside, const void *payload, size_t bytes) {
  LOCKED;
  queue *own = own_stream(stream);
  if (!own) return INVALID_HANDLE;
  work *added = malloc(sizeof *added + bytes);
  if (!added) return CUDA_ERROR_OUT_OF_MEMORY;
  *added = (work){.run = run, .aside = aside, .bytes = bytes};
  memcpy(added->payload, payload, bytes);
  *(own->first ? &own->last->next : &own->first) = added;
  own->last = added;
  if (own->capturing) return 0;
  return ++own->queued - own->finished > LONGEST_QUEUE ? reach(end_of(own)) : failures[own->device];
}

int enqueue(void *stream, work_function *run, const void *payload, size_t bytes) {
  return add_work(stream, run, false, payload, bytes);
}

int enqueue_aside(void *stream, work_function *run, const void *payload, size_t bytes) {
  return add_work(stream, run, true, payload, bytes);
}

int finish_device(int device) {
  LOCKED;
  for (queue *stream = &default_streams[device]; stream; stream = stream->next) reach(end_of(stream));
  return failures[device];
}

int cuStreamCreate(void **stream, unsigned flags) {
  LOCKED;
  queue *first = own_stream(NULL);
  if (!first || flags != CU_STREAM_NON_BLOCKING) return INVALID_VALUE;
  queue *fresh = malloc(sizeof *fresh);
  if (!fresh) return CUDA_ERROR_OUT_OF_MEMORY;
  *fresh = (queue){.device = first->device, .next = first->next};
  *stream = first->next = fresh;
  return 0;
}

int cuStreamQuery(void *stream) { return own_stream(stream) ? poll(end_of(own_stream(stream))) : INVALID_HANDLE; }

int cuStreamSynchronize(void *stream) {
  return own_stream(stream) && !own_stream(stream)->capturing ? reach(end_of(own_stream(stream))) : INVALID_HANDLE;
}

int cuStreamDestroy_v2(void *stream) {
  LOCKED;
  if (!stream || !own_stream(stream)) return INVALID_HANDLE;
  queue *before = own_stream(NULL);
  while (before->next != stream) before = before->next;
  reach(end_of(stream));
  before->next = before->next->next;
  free(stream);
  return 0;
}

/* A graph is the work that a capturing stream was given, counted by its handles. */
typedef struct graph {
  int device, handles;
  work *first;
} graph;

bool is_capturing(void *stream) { return own_stream(stream) && own_stream(stream)->capturing; }

int cuStreamBeginCapture_v2(void *stream, int mode) {
  LOCKED;
  queue *own = stream ? own_stream(stream) : NULL;
  if (!own || own->capturing || own->first || mode != CU_STREAM_CAPTURE_MODE_RELAXED) return INVALID_VALUE;
  own->capturing = true;
  return 0;
}

int cuStreamEndCapture(void *stream, void **graph_handle) {
  LOCKED;
  queue *own = own_stream(stream);
  graph *made = own && own->capturing ? malloc(sizeof *made) : NULL;
  if (!made) return INVALID_VALUE;
  *made = (graph){own->device, 1, own->first};
  own->first = NULL;
  own->capturing = false;
  *graph_handle = made;
  return 0;
}

int cuGraphInstantiateWithFlags(void **executable, void *graph_handle, unsigned long long flags) {
  ((graph *)graph_handle)->handles++;
  *executable = graph_handle;
  return flags ? INVALID_VALUE : 0;
}

int cuGraphDestroy(void *graph_handle) {
  graph *old = graph_handle;
  if (--old->handles) return 0;
  for (work *each = old->first, *next; each; each = next) {
    next = each->next;
    free(each);
  }
  free(old);
  return 0;
}

int cuGraphExecDestroy(void *executable) { return cuGraphDestroy(executable); }

int cuGraphLaunch(void *executable, void *stream) {
  const graph *launched = executable;
  int status = launched->device == current_device() ? 0 : INVALID_HANDLE;
  for (const work *each = launched->first; each && !status; each = each->next)
    status = add_work(stream, each->run, each->aside, each->payload, each->bytes);
  return status;
}

static int run_wait(void *payload) { return reach(*(point *)payload); }

int cuStreamWaitEvent(void *stream, void *event, unsigned flags) {
  return flags ? INVALID_VALUE : enqueue_aside(stream, run_wait, &((marker *)event)->at, sizeof(point));
}

int cuEventCreate(void **event, unsigned flags) {
  if (current_device() < 0) return INVALID_CONTEXT;
  marker *fresh = malloc(sizeof *fresh);
  if (!fresh) return CUDA_ERROR_OUT_OF_MEMORY;
  *fresh = (marker){.device = current_device(), .timed = !(flags & CU_EVENT_DISABLE_TIMING)};
  *event = fresh;
  return 0;
}

/* A timed event's queued work points at it. */
static void settle(const marker *event) {
  if (event->timed) reach(event->at);
}

int cuEventDestroy_v2(void *event) {
  settle(event);
  free(event);
  return 0;
}

static int run_clock(void *payload) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  (*(marker **)payload)->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
  return 0;
}

int cuEventRecord(void *event, void *stream) {
  LOCKED;
  marker *recorded = event;
  queue *own = own_stream(stream);
  if (!own || own->device != recorded->device) return INVALID_HANDLE;
  settle(recorded);
  int status = recorded->timed ? enqueue_aside(stream, run_clock, (const void *)&event, sizeof event) : 0;
  recorded->at = end_of(own);
  return status;
}

int cuEventQuery(void *event) { return poll(((marker *)event)->at); }

int cuEventSynchronize(void *event) { return reach(((marker *)event)->at); }

int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
  const marker *from = start, *to = end;
  if (!from->timed || !to->timed || !from->at.stream || !to->at.stream) return INVALID_HANDLE;
  if (from->at.stream->finished < from->at.position || to->at.stream->finished < to->at.position)
    return CUDA_ERROR_NOT_READY;
  *milliseconds = (float)(to->milliseconds - from->milliseconds);
  return 0;
}
