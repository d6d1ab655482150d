/* Devices, contexts and memory. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "stand_in.h"

enum { ALIGNMENT = 256, PAGE = 1 << 16, DEEPEST = 64, POISONED_BYTES = 1 << 20 };
static const size_t ADDRESS_SPACE = (size_t)1 << 36, CAPACITY = (size_t)3 << 30;

typedef struct allocation {
  char *start;
  size_t bytes;
  struct allocation *next;
} allocation;

/* Addresses are never used twice. A context is the address of its device. */
static struct device {
  char *base, *back_door;
  size_t top, used;
  allocation *allocations;
} devices[DEVICES];

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Thread_local struct device *contexts[DEEPEST];
static _Thread_local int depth;

int lock(void) { return pthread_mutex_lock(&mutex); }

void unlock(const int *locked) {
  (void)locked;
  pthread_mutex_unlock(&mutex);
}

int current_device(void) { return depth ? (int)(contexts[depth - 1] - devices) : -1; }

static size_t rounded_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

void expose_device(int wanted) {
  static int exposed = -1;
  if (wanted == exposed) return;
  if (exposed >= 0) mprotect(devices[exposed].base, rounded_up(devices[exposed].top, PAGE), PROT_NONE);
  if (wanted >= 0) mprotect(devices[wanted].base, rounded_up(devices[wanted].top, PAGE), PROT_READ | PROT_WRITE);
  exposed = wanted;
}

/* The same memory in a second mapping, which is always open: changing protections is slow, and copies are many. */
static void *by_back_door(const void *address) {
  for (const struct device *device = devices; device < devices + DEVICES; device++)
    if ((uintptr_t)address - (uintptr_t)device->base < ADDRESS_SPACE)
      return device->back_door + ((const char *)address - device->base);
  return (void *)address;
}

bool is_device_memory(const void *address) { return by_back_door(address) != address; }

bool device_owns(int device, const void *address, size_t bytes) {
  LOCKED;
  const char *start = address;
  for (const allocation *a = device < 0 ? NULL : devices[device].allocations; a; a = a->next)
    if (start >= a->start && start + bytes <= a->start + a->bytes) return true;
  return false;
}

static bool map_memory(struct device *device) {
  int file = memfd_create("stand-in", MFD_CLOEXEC);
  if (file < 0) return false;
  bool sized = ftruncate(file, (off_t)ADDRESS_SPACE) == 0;
  device->base = mmap(NULL, ADDRESS_SPACE, PROT_NONE, MAP_SHARED | MAP_NORESERVE, file, 0);
  device->back_door = mmap(NULL, ADDRESS_SPACE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file, 0);
  close(file);
  return sized && device->base != MAP_FAILED && device->back_door != MAP_FAILED;
}

int cuInit(unsigned flags) {
  LOCKED;
  for (int i = 0; i < DEVICES; i++)
    if (!devices[i].base && !map_memory(&devices[i])) return CUDA_ERROR_OUT_OF_MEMORY;
  return flags ? INVALID_VALUE : 0;
}

int setting(const char *variable, int usual) {
  const char *text = getenv(variable);
  return text ? (int)strtol(text, NULL, 10) : usual;
}

int cuDriverGetVersion(int *version) {
  *version = setting("STAND_IN_DRIVER_VERSION", 13000);
  return 0;
}

int cuGetErrorString(int status, const char **text) {
  switch (status) {
    case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; return 0;
    case INVALID_VALUE: *text = "invalid argument"; return 0;
    case INVALID_IMAGE: *text = "invalid kernel image"; return 0;
    case INVALID_CONTEXT: *text = "no device is current"; return 0;
    case INVALID_HANDLE: *text = "a handle of another device"; return 0;
    case ILLEGAL_ADDRESS: *text = "illegal memory access"; return 0;
    default: return INVALID_VALUE;
  }
}

int cuDeviceGetCount(int *count) {
  *count = DEVICES;
  return 0;
}

int cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < DEVICES ? 0 : INVALID_DEVICE;
}

int cuDeviceGetName(char *name, int size, int device) {
  snprintf(name, (size_t)size, "Stand-in %d", device);
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 4; return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      *value = device ? setting("STAND_IN_SECOND_CAPABILITY", 7) : 9;
      return 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = device ? 5 : 0; return 0;
    default: return INVALID_VALUE;
  }
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
  (void)device;
  *bytes = CAPACITY;
  return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  *context = &devices[device];
  return 0;
}

int cuCtxPushCurrent_v2(void *context) {
  if (!context || depth == DEEPEST) return INVALID_CONTEXT;
  contexts[depth++] = context;
  return 0;
}

int cuCtxPopCurrent_v2(void **context) {
  if (!depth) return INVALID_CONTEXT;
  *context = contexts[--depth];
  return 0;
}

int cuCtxSynchronize(void) { return depth ? finish_device(current_device()) : INVALID_CONTEXT; }

int cuMemGetInfo_v2(size_t *available, size_t *total) {
  if (!depth) return INVALID_CONTEXT;
  *total = CAPACITY;
  *available = CAPACITY - contexts[depth - 1]->used;
  return 0;
}

/* The start of new memory is all ones, which is NaN, so that reading what was never written shows. */
int cuMemAlloc_v2(uint64_t *address, size_t bytes) {
  LOCKED;
  if (!depth) return INVALID_CONTEXT;
  if (!bytes) return INVALID_VALUE;
  struct device *device = contexts[depth - 1];
  if (bytes > CAPACITY - device->used || bytes + ALIGNMENT > ADDRESS_SPACE - device->top)
    return CUDA_ERROR_OUT_OF_MEMORY;
  allocation *fresh = malloc(sizeof *fresh);
  if (!fresh) return CUDA_ERROR_OUT_OF_MEMORY;
  *fresh = (allocation){device->base + device->top, bytes, device->allocations};
  device->allocations = fresh;
  device->top += rounded_up(bytes, ALIGNMENT);
  device->used += bytes;
  memset(by_back_door(fresh->start), 0xFF, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
  *address = (uintptr_t)fresh->start;
  return 0;
}

int cuMemFree_v2(uint64_t address) {
  LOCKED;
  if (!depth) return INVALID_CONTEXT;
  struct device *device = contexts[depth - 1];
  allocation **link = &device->allocations;
  while (*link && (uintptr_t)(*link)->start != address) link = &(*link)->next;
  allocation *old = *link;
  if (!old) return INVALID_VALUE;
  size_t first = rounded_up(address, PAGE), end = (address + old->bytes) / PAGE * PAGE;
  if (first < end) madvise(by_back_door(old->start + (first - address)), end - first, MADV_REMOVE);
  device->used -= old->bytes;
  *link = old->next;
  free(old);
  return 0;
}

int cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  (void)flags;
  if (!depth) return INVALID_CONTEXT;
  *memory = bytes <= CAPACITY ? aligned_alloc(ALIGNMENT, rounded_up(bytes, ALIGNMENT)) : NULL;
  return *memory ? 0 : CUDA_ERROR_OUT_OF_MEMORY;
}

int cuMemHostGetDevicePointer_v2(uint64_t *address, void *memory, unsigned flags) {
  *address = (uintptr_t)memory;
  return flags ? INVALID_VALUE : 0;
}

int cuMemFreeHost(void *memory) {
  free(memory);
  return depth ? 0 : INVALID_CONTEXT;
}

typedef struct copy {
  void *to;
  const void *from;
  size_t bytes;
} copy;

static int run_copy(void *payload) {
  const copy *c = payload;
  memcpy(by_back_door(c->to), by_back_door(c->from), c->bytes);
  return 0;
}

static void *pointer(uint64_t address) { return (void *)(uintptr_t)address; } // NOLINT(performance-no-int-to-ptr)

int cuMemcpyHtoDAsync_v2(uint64_t to, const void *from, size_t bytes, void *stream) {
  if (!device_owns(current_device(), pointer(to), bytes)) return INVALID_VALUE;
  return enqueue_aside(stream, run_copy, &(copy){pointer(to), from, bytes}, sizeof(copy));
}

int cuMemcpyDtoHAsync_v2(void *to, uint64_t from, size_t bytes, void *stream) {
  if (!device_owns(current_device(), pointer(from), bytes)) return INVALID_VALUE;
  return enqueue_aside(stream, run_copy, &(copy){to, pointer(from), bytes}, sizeof(copy));
}

int cuMemcpyPeerAsync(uint64_t to, void *to_context, uint64_t from, void *from_context, size_t bytes, void *stream) {
  if (!device_owns((int)((struct device *)to_context - devices), pointer(to), bytes) ||
      !device_owns((int)((struct device *)from_context - devices), pointer(from), bytes))
    return INVALID_VALUE;
  return enqueue_aside(stream, run_copy, &(copy){pointer(to), pointer(from), bytes}, sizeof(copy));
}
