/* What the body of an item kernel sees. Like every header in this folder it is compiled both as C and, after the CUDA
   prelude, by NVRTC: so it keeps to what C and C++ share, and includes nothing under __CUDACC_RTC__.

   A body runs once for each `item`, in any order and in parallel, with `k` as its frame and `T` as the element type.
   On a GPU a group of threads runs each item: all run the body, and they share out the turns of WK_EACH_LANE. So a
   launch that sets `lanes` writes only inside WK_EACH_LANE, and no turn reads what another wrote. */
#ifndef WK_CORE_SCALAR_FRAME_H
#define WK_CORE_SCALAR_FRAME_H

#ifndef __CUDACC_RTC__
#include <stdbool.h>
#include <stdint.h>
#ifdef WK_SLIM
#define WK_FUNCTION static __attribute__((noinline, unused))
#else
#define WK_FUNCTION static inline
#endif
#define WK_INLINE static inline __attribute__((always_inline))
#define WK_TABLE static const __attribute__((unused))
#define WK_EACH_LANE(lane, count) for (int64_t lane = 0, lane##_end = (count); lane < lane##_end; lane++)
/* For float, double and int64_t, in a launch that is `ordered`. */
#define wk_atomic_add(address, value) (*(address) += (value))
/* Sets an int from 0 to 1 and says whether this caller did. */
#define wk_claim(flag) (__atomic_exchange_n(flag, 1, __ATOMIC_RELAXED) == 0)
/* WK_EACH_LANE for turns that the cpu should vectorise. They use no atomics, and `count` is a plain variable. */
#define WK_EACH_VECTOR_LANE(lane, count) _Pragma("omp simd") for (int64_t lane = 0; lane < (count); lane++)
#else
#define WK_EACH_VECTOR_LANE WK_EACH_LANE
#endif

enum { WK_FRAME_DIMS = 16, WK_FRAME_OUTPUTS = 4, WK_FRAME_INPUTS = 7, WK_FRAME_INTS = 32, WK_FRAME_REALS = 12 };

typedef struct wk_array {
  void *data; /* null for an absent input */
  int64_t ndim;
  int64_t sizes[WK_FRAME_DIMS];
  int64_t strides[WK_FRAME_DIMS];
} wk_array;

enum { WK_FAULT_POSITION, WK_FAULT_REQUIREMENT };

/* The first thing that went wrong in a kernel. The cpu reports it at once, and a GPU by its next synchronisation. */
typedef struct wk_fault {
  int raised;
  int code;
  int64_t value, bound; /* a position and the size it is out of; or a wk_error_kind and a static message's address */
} wk_fault;

typedef struct wk_frame {
  wk_array out[WK_FRAME_OUTPUTS];
  wk_array in[WK_FRAME_INPUTS];
  int64_t ints[WK_FRAME_INTS];
  double reals[WK_FRAME_REALS];
  wk_fault *fault;
} wk_frame;

/* The element type of kernels that only move 16-byte values. */
typedef struct wk_bits128 {
  uint64_t low, high;
} wk_bits128;

WK_FUNCTION void wk_report(const wk_frame *k, int code, int64_t value, int64_t bound) {
  if (!wk_claim(&k->fault->raised)) return;
  k->fault->code = code;
  k->fault->value = value;
  k->fault->bound = bound;
}

/* Turns a position read from a tensor into an offset from 0. If it is out of range, reports that and gives -1, and
   the kernel must then leave memory alone. */
WK_INLINE int64_t wk_position(const wk_frame *k, int64_t position, int64_t size, bool from_end) {
  if (position >= 1 && position <= size) return position - 1;
  if (from_end && position < 0 && position >= -size) return position + size;
  wk_report(k, WK_FAULT_POSITION, position, size);
  return -1;
}

/* The offset of the `flat`th element, in row-major order, of the array's first `ndim` dimensions. */
WK_INLINE int64_t wk_offset(const wk_array *array, int64_t ndim, int64_t flat) {
  int64_t offset = 0;
  for (int64_t d = ndim - 1; d > 0; d--) {
    offset += flat % array->sizes[d] * array->strides[d];
    flat /= array->sizes[d];
  }
  return ndim > 0 ? offset + flat * array->strides[0] : 0;
}

#endif
