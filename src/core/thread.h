/* What each thread keeps to itself. */
#ifndef WK_CORE_THREAD_H
#define WK_CORE_THREAD_H

#include "core/device.h"
#include "core/dtype.h"
#include "core/object.h"

struct wk_launch;

/* For each type of device, the dtype that autocast lowers to; WK_BOOL, which is 0, where it is off. */
typedef struct wk_autocast {
  uint8_t dtype[WK_DEVICE_TYPE_COUNT];
} wk_autocast;

/* What a caller chooses for a stretch of code. Lua keeps one set for each coroutine and installs it for each call. */
typedef struct wk_modes {
  bool no_grad;
  bool default_float64; /* whether a floating tensor is float64 rather than float32 when nothing says which */
  wk_autocast autocast;
  wk_device default_device; /* all zero means cpu */
  struct wk_tracer *tracer; /* NULL unless a function is being compiled */
} wk_modes;

/* The program that is calling: a Lua state, or C code. */
typedef struct wk_host {
  /* Optional. Frees the tensors that the host no longer reaches; tried before an allocation fails. */
  void (*collect)(struct wk_host *host);
  struct wk_generators *generators; /* its default random generators, a wk_object made on first use */
} wk_host;

typedef struct wk_thread {
  wk_object *owned; /* the newest object of the innermost scope */
  wk_object *dying;
  struct wk_locker *locker;
  bool destroying;
  wk_modes modes;
  wk_host *host;     /* NULL outside a call from Lua */
  int64_t net_bytes; /* bytes of tensors and objects allocated, less those freed; paces the host's collector */
  int64_t unposted_bytes, unposted_allocations; /* of small storages; see core/storage.c */
} wk_thread;

extern _Thread_local wk_thread wk_this_thread;

/* As wk_retain, for an object that the caller has no more use for. The scope's newest simply changes hands. */
static inline void *wk_take(void *object) {
  wk_thread *thread = &wk_this_thread;
  if (!object || thread->owned != object) return wk_retain(object);
  thread->owned = thread->owned->next;
  return object;
}

static inline bool wk_grad_enabled(void) { return !wk_this_thread.modes.no_grad; }

/* Returns the previous setting, for the caller to put back. */
static inline bool wk_set_grad_enabled(bool enabled) {
  bool previous = wk_grad_enabled();
  wk_this_thread.modes.no_grad = !enabled;
  return previous;
}

static inline wk_dtype wk_default_dtype(void) { return wk_this_thread.modes.default_float64 ? WK_FLOAT64 : WK_FLOAT32; }

static inline wk_device wk_default_device(void) {
  wk_device device = wk_this_thread.modes.default_device;
  return device.type == WK_CPU ? WK_CPU_DEVICE : device;
}

#endif
