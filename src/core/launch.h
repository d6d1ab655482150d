/* The one door from operators to devices. All work on tensors' values is a launch, so meta (which skips them) and
   anything that records them see the whole computation. */
#ifndef WK_CORE_LAUNCH_H
#define WK_CORE_LAUNCH_H

#include "core/scalar/frame.h"
#include "core/tensor.h"

/* The routines that everything else stands on. core/routines.h numbers and describes the rest. */
enum {
  /* outputs {out}, inputs {in}: on one device; converts the dtype and broadcasts. */
  WK_COPY,
  /* outputs {out}, inputs {in}, ints {non_blocking}: bytes between two devices. Both are dense, with one dtype, shape
     and strides. The back end that is not the cpu runs it. */
  WK_TRANSFER,
  /* outputs {out}, inputs {x, y, z, w}, reals {a, b, c}: out = kernel's expression. Up to four inputs, of any dtype
     and strides, are broadcast to out and converted to `dtype`; the result is converted to out's. An input may be a
     0-dim cpu tensor on any device, or the very same view as out. */
  WK_MAP_ELEMENTS,
  /* Runs kernel's body for each of `items`, with T as `dtype`. See core/scalar/frame.h. */
  WK_EACH_ITEM,
  WK_FIRST_ROUTINE
};

enum { WK_MAP_INPUTS = 4, WK_MAP_CONSTANTS = 3 };

/* Code written once and compiled for every device. */
typedef struct wk_kernel {
  const char *name;
  const char *source; /* an expression for a map, a block for items */
  unsigned dtypes;    /* a bit for each dtype that T may be */
  bool yields_bool;   /* a map whose expression is a condition */
  const void *cpu;    /* its compiled loops (cpu/kernel.h); NULL for a chain (core/chain.h) */
} wk_kernel;

/* Declares NAME_kernel. To the linker it has wick's prefix, so that a host may have a gelu_kernel of its own. */
#define WK_KERNEL_CALLED(name) const wk_kernel name##_kernel __asm__("wk_kernel_" #name)

/* Every kernel in the program, so that each can be compiled and checked without being run. */
typedef struct wk_kernel_entry {
  const wk_kernel *kernel;
  int routine; /* WK_MAP_ELEMENTS or WK_EACH_ITEM */
  const struct wk_kernel_entry *next;
} wk_kernel_entry;
extern const wk_kernel_entry *wk_kernels;

typedef struct wk_launch {
  int routine;
  const wk_kernel *kernel;
  wk_dtype dtype;
  wk_tensors outputs; /* all that it writes, of which it may also read; at least one */
  wk_tensors inputs;  /* WK_NONE for one that is absent */
  wk_ints ints;
  wk_reals reals;
  int64_t items; /* independent pieces of work */
  int64_t lanes; /* about how far WK_EACH_LANE counts in an item, which sizes a GPU's blocks */
  int64_t cost;  /* about how many elements an item touches, if more than `lanes`; decides on using threads */
  bool ordered;  /* items write to the same places (wk_atomic_add), so the cpu takes them in order on one thread */
} wk_launch;

/* Runs the launch on its outputs' device and counts a write to each. Returns the first output, or NULL if the launch
   fails or any of its tensors is NULL. It does nothing on meta, or when every output is empty. */
wk_tensor *wk_run(const wk_launch *launch);
#define WK_RUN(...) wk_run(&(wk_launch){__VA_ARGS__})

/* Whether a device has one of the optional routines. Meta has them all. */
bool wk_supports(wk_device device, int routine, wk_dtype dtype);

/* Sets the error for what a kernel reported, and returns false. */
bool wk_fail_fault(const wk_fault *fault);
/* The frame of an item launch, but for its `fault`. */
void wk_frame_fill(wk_frame *frame, const wk_launch *launch);

#endif
