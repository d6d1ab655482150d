/* Devices. The core knows each type only as a table of functions. */
#ifndef WK_CORE_DEVICE_H
#define WK_CORE_DEVICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum wk_device_type { WK_CPU, WK_META, WK_CUDA, WK_DEVICE_TYPE_COUNT } wk_device_type;

enum { WK_MAX_DEVICES = 32 };

typedef struct wk_device {
  int8_t type;
  int8_t index; /* -1 on cpu and meta, and in a request for "the current one" */
} wk_device;

#define WK_CPU_DEVICE ((wk_device){WK_CPU, -1})
#define WK_META_DEVICE ((wk_device){WK_META, -1})

struct wk_launch;
struct wk_storage;
typedef struct wk_recording wk_recording; /* a wk_object */

typedef struct wk_backend {
  /* Optional, for a type with numbered devices. Starts the driver on first use, replaces an index of -1 by the current
     device's and checks any other. */
  bool (*resolve)(wk_device *device);
  /* Gives the storage its data, capacity and release function. Sets OutOfMemoryError, or another, if it cannot. */
  bool (*allocate)(struct wk_storage *storage);
  /* Optional. As allocate, for cpu memory that this type of device copies to and from asynchronously. */
  bool (*allocate_pinned)(struct wk_storage *storage);
  /* Hands cached memory back to the system. */
  void (*trim)(wk_device device);
  /* Whether run takes this routine in this dtype. Asked only of the routines that core/routines.h marks optional. */
  bool (*supports)(int routine, int dtype);
  bool (*run)(const struct wk_launch *launch, wk_device device);
  /* Optional. Waits for the device's work, and reports an error that a kernel met. */
  bool (*synchronize)(wk_device device);
  /* Optional, all three. `record` calls launch_all, whose launches on the device are kept and not run. They hold the
     addresses that their tensors have then. `can_replay` says whether the settings that they were made under hold. */
  wk_recording *(*record)(wk_device device, bool (*launch_all)(void *context), void *context);
  bool (*can_replay)(const wk_recording *recording);
  bool (*replay)(const wk_recording *recording);
} wk_backend;

/* Filled in by wk_start (ops/registry.h). Meta has no back end. */
extern const wk_backend *wk_backends[WK_DEVICE_TYPE_COUNT];
extern const char *const wk_device_type_names[WK_DEVICE_TYPE_COUNT];

static inline bool wk_same_device(wk_device a, wk_device b) { return a.type == b.type && a.index == b.index; }

/* Reads "cpu", "meta", "cuda" or "cuda:1". It starts nothing. */
bool wk_device_parse(const char *text, wk_device *device);
const char *wk_device_text(wk_device device);
/* The one entry to a device: every request for memory on it passes here, and the first starts its driver. */
bool wk_device_resolve(wk_device *device);

#endif
