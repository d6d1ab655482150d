/* A stand-in for NVIDIA's driver, NVRTC and the libraries, with two devices, for testing where there is no card.

   It is as unforgiving as the real ones are allowed to be. Work waits in its stream until something synchronises with
   it, a device's memory is mapped only while that device runs, and a handle or a pointer used under the wrong device
   is an error, as is a race between threads. Device 0 calls itself compute capability 9.0, and device 1, which has no
   bfloat16 products, 7.5. */
#ifndef WK_SPEC_STAND_IN_H
#define WK_SPEC_STAND_IN_H

#include <stdbool.h>

#include "cuda/libraries/types.h"

#define WK_NV_CONSTANT(name, value) enum { name = (value) };
#define WK_NV_FUNCTION(Result, name, parameters) __attribute__((visibility("default"))) Result name parameters;
#include "cuda/libraries/all.inc"

enum { DEVICES = 2 };

/* The driver's other statuses. */
enum {
  INVALID_VALUE = 1,
  INVALID_DEVICE = 101,
  INVALID_IMAGE = 200,
  INVALID_CONTEXT = 201,
  INVALID_HANDLE = 400,
  NOT_FOUND = 500,
  ILLEGAL_ADDRESS = 700
};

/* Holds the one lock until the end of the block. */
#define LOCKED __attribute__((cleanup(unlock), unused)) int locked_ = lock()
int lock(void);
void unlock(const int *locked);

/* Lets a spec ask for older equipment. */
int setting(const char *variable, int usual);

/* The calling thread's, or -1. */
int current_device(void);
/* Whether the range lies within one allocation of the device. */
bool device_owns(int device, const void *address, size_t bytes);
bool is_device_memory(const void *address);
/* Opens the memory of this device and no other's, or with -1 no one's. */
void expose_device(int wanted);

/* Queues run(a copy of the payload) on a stream of the current device, and gives a status. So does run, and one other
   than 0 is the device's from then on. */
typedef int work_function(void *payload);
int enqueue(void *stream, work_function *run, const void *payload, size_t bytes);
/* The same, for work that does not need the device's memory open. */
int enqueue_aside(void *stream, work_function *run, const void *payload, size_t bytes);
int finish_device(int device);
bool is_capturing(void *stream);

/* A thread, and how many barriers its block has passed. Blocks count from 1 here, so that all zero is no one. */
typedef struct actor {
  uint32_t block, thread, barriers;
} actor;

void watch_new_launch(void);
bool is_race(const void *address, size_t bytes, bool writes, actor now);

/* What nvrtc.c makes and the driver loads: a shared object, after its size. */
typedef struct image {
  uint64_t bytes;
  char object[];
} image;

/* A new file's name, for the caller to remove and free. */
char *temporary_file(const void *content, size_t bytes);

/* Elements of the libraries' real types. */
typedef enum real_type { HALF, BRAIN_HALF, SINGLE, DOUBLE } real_type;
static inline size_t size_of(real_type type) { return type == DOUBLE ? 8 : type == SINGLE ? 4 : 2; }
double get_real(const void *array, real_type type, int64_t index);
void set_real(void *array, real_type type, int64_t index, double value);

#endif
