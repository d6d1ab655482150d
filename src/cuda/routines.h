/* CUDA's routines (core/launch.h and core/routines.h), and what they share. Each runs with its device entered and a
   scope open. */
#ifndef WK_CUDA_ROUTINES_H
#define WK_CUDA_ROUTINES_H

#include "core/iterate.h"
#include "core/routines.h"
#include "cuda/program.h"

typedef bool wk_cuda_routine(wk_gpu *gpu, const wk_launch *launch);

wk_cuda_routine wk_cuda_copy, wk_cuda_transfer, wk_cuda_map, wk_cuda_each_item, wk_cuda_reduce, wk_cuda_arg_reduce,
    wk_cuda_sort, wk_cuda_matmul, wk_cuda_softmax, wk_cuda_normalize_rows, wk_cuda_attend, wk_cuda_convolve,
    wk_cuda_decompose, wk_cuda_fft;

/* Of work that is offered to a library. Declining sets no error, and leaves the work to wick's own kernels. */
typedef enum wk_cuda_outcome { WK_CUDA_FAILED, WK_CUDA_DECLINED, WK_CUDA_QUEUED } wk_cuda_outcome;

/* Steps of the larger routines. Each returns `out`, and NULL passes through. */
wk_tensor *wk_cuda_assign(wk_gpu *gpu, wk_tensor *out, wk_tensor *in);
/* out = activation(in + bias + addend), where the last two may be WK_NONE. */
wk_tensor *wk_cuda_finish(wk_gpu *gpu, wk_tensor *out, wk_tensor *in, wk_tensor *bias, wk_tensor *addend,
                          wk_activation activation);
/* Packed out = alpha * a b, for inexact a and b. Out may be float32 where they are halves. */
wk_tensor *wk_cuda_multiply(wk_gpu *gpu, wk_tensor *out, wk_tensor *a, wk_tensor *b, double alpha);

/* The kernels of wk_cuda_assign and wk_cuda_finish, which wk_kernels does not list. */
extern const wk_kernel wk_cuda_copy_kernel, wk_cuda_finish_kernel;

/* Uninitialised memory that lasts for the scope, or NULL. */
void *wk_cuda_workspace(const wk_gpu *gpu, int64_t bytes);

/* Fills in a walk over the loop's first `operands`, in packs of `width` along dimension 0. */
void wk_cuda_walk_of(wk_cuda_walk *walk, const wk_loop *loop, int operands, int width);
/* Whether operand `which` of a loop, which starts at `tensor`, lies in aligned packs of `width`. */
bool wk_cuda_has_packs(const wk_loop *loop, int which, const wk_tensor *tensor, int width);
/* The threads of the programs in kernels/rows.cuh that give several of them to each row. */
wk_cuda_grid wk_cuda_row_grid(int64_t rows, int64_t length);

/* A bounded memory of what a library chose for a problem, as asking takes longer than a small product does. A problem
   is compared byte for byte. */
enum { WK_CUDA_PROBLEM_BYTES = 256, WK_CUDA_CHOICE_BYTES = 96 };
bool wk_cuda_recall(const void *problem, size_t problem_bytes, void *choice, size_t choice_bytes);
void wk_cuda_remember(const void *problem, size_t problem_bytes, const void *choice, size_t choice_bytes);

/* How many elements of this size one instruction moves. Past 8, unrolling costs more than it gains. */
static inline int wk_cuda_width(int element_size) { return element_size == 1 ? 8 : 16 / element_size; }

static inline bool wk_cuda_is_aligned(const wk_tensor *tensor, int width) {
  return tensor == WK_NONE || ((uintptr_t)wk_data(tensor) & (uintptr_t)(width * wk_element_size(tensor) - 1)) == 0;
}

static inline void *wk_cuda_data(const wk_tensor *tensor) { return tensor == WK_NONE ? NULL : wk_data(tensor); }

static inline int64_t wk_cuda_least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t wk_cuda_most(int64_t a, int64_t b) { return a > b ? a : b; }
/* How many groups of `size` hold `count`. */
static inline int64_t wk_cuda_groups(int64_t count, int64_t size) { return (count + size - 1) / size; }

/* The powers of two next above and below `count`, kept between 1 and `limit`, which is one too. */
static inline int64_t wk_cuda_power_above(int64_t count, int64_t limit) {
  return count <= 1 ? 1 : count >= limit ? limit : (int64_t)2 << (63 - __builtin_clzll((uint64_t)count - 1));
}
static inline int64_t wk_cuda_power_below(int64_t count, int64_t limit) {
  return wk_cuda_power_above(count / 2 + 1, limit);
}

#endif
