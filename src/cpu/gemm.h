/* A matrix product on one thread, on raw pointers: for routines to call inside their own tasks. */
#ifndef WK_CPU_GEMM_H
#define WK_CPU_GEMM_H

#include "core/routines.h"
#include "cpu/counts.h"
#include "cpu/cpu.h"

/* Strides count elements, and may be 0. */
typedef struct wk_matrix {
  const void *data;
  int64_t row_stride, column_stride;
} wk_matrix;

typedef struct wk_block {
  int64_t row, rows, column, columns;
} wk_block;

/* Writes a block of b to `to`, row by row with `stride` elements from one to the next. Blocks are at most
   WK_GEMM_PANEL columns wide. */
typedef void wk_gemm_fill(const void *context, wk_block block, void *to, int64_t stride);

/* out[m, n] = activation(alpha * a[m, k] b[k, n] + beta * addend[m, n]) */
typedef struct wk_gemm {
  wk_dtype dtype; /* float32, float64 or int64 */
  int64_t m, n, k;
  double alpha, beta;
  wk_matrix a, b;
  wk_matrix addend; /* optional; it may be out itself */
  void *out;        /* its columns are adjacent */
  int64_t out_stride;
  wk_convert_loop *narrow; /* optional: stores out as a narrower dtype, */
  int64_t narrow_size;     /* whose elements have this size */
  wk_activation activation;
  bool pairs; /* each float32 of a and b is really two bfloat16 that follow each other along k */

  /* At most one of these: */
  wk_dtype b_half;    /* float16 or bfloat16, if b is stored so in a float32 product */
  wk_gemm_fill *fill; /* makes b, for one that exists nowhere in memory, such as an image's patches */
  const void *context;
  const void *packed; /* b as wk_gemm_pack left it */
} wk_gemm;

enum {
  WK_GEMM_PANEL = 64,         /* a product is best split at multiples of this many columns */
  WK_GEMM_ROWS = 6,           /* and of this many rows */
  WK_GEMM_SPACE = 640 * 1024, /* bytes of working space that are enough for any product that is not narrow */
};

/* Whether the processor multiplies such pairs, at twice the rate of float32. */
bool wk_gemm_takes_pairs(void);

/* `space` is the caller's own, uninitialised, with any alignment. */
void wk_gemm_run(const wk_gemm *gemm, void *space);

/* The part of WK_GEMM_SPACE that this product needs. */
int64_t wk_gemm_space(const wk_gemm *gemm);

/* Lays b out as the kernels read it, for use in many products. `packed` is aligned to 64 bytes. The size is
   0 for a product that is quickest with b as it lies, which is then not to be packed. */
int64_t wk_gemm_packed_bytes(const wk_gemm *gemm);
void wk_gemm_pack(const wk_gemm *gemm, void *packed);

/* Computes only a block of out, whose first column is a multiple of WK_GEMM_PANEL. */
void wk_gemm_run_block(const wk_gemm *gemm, wk_block block, void *space);

#endif
