/* The inner loops of a matrix product, of which there is a set for each element type and instruction set. */
#ifndef WK_CPU_GEMM_KERNELS_H
#define WK_CPU_GEMM_KERNELS_H

#include "cpu/gemm.h"

/* Memory that will be needed next, which the kernels ask for a little at a time while they multiply: `runs` that start
   `stride` bytes apart, each covered in `steps` along k at `pace` bytes a step. */
typedef struct wk_lookahead {
  const char *run;
  int64_t runs, stride, steps, pace;
  int64_t taken; /* of the first run's steps */
} wk_lookahead;

typedef struct wk_gemm_step {
  int64_t a, b;
} wk_gemm_step;

/* Stands in for the strides of a and b, which are then windows on an image: a[i, p] is at a_rows[i] + steps[p].a, and
   b's row p at steps[p].b. */
typedef struct wk_gemm_tables {
  const int64_t *a_rows;
  const wk_gemm_step *steps;
  const float *starts; /* of each row's sums, or NULL for zeros */
} wk_gemm_tables;

typedef void wk_gemm_kernel(const wk_gemm *part);

/* Each takes a product whose addend, if it has one, has adjacent columns, and none applies the activation. */
typedef struct wk_gemm_kernels {
  int lanes; /* elements in a vector */
  int panel; /* the most columns that `multiply` takes; it divides WK_GEMM_PANEL */
  /* b has adjacent columns and is of the product's dtype, and its rows can be read as whole vectors. */
  void (*multiply)(const wk_gemm *part, wk_lookahead *ahead);
  void (*multiply_by_tables)(const wk_gemm *part, wk_lookahead *ahead, const wk_gemm_tables *tables); /* of floats */
  /* These two read b once, as it lies, for a few rows of a whose columns are adjacent. k is not 0. */
  wk_gemm_kernel *dots;    /* b has adjacent rows */
  wk_gemm_kernel *sweep;   /* b has adjacent columns */
  wk_gemm_kernel *scalars; /* for any strides, but no halves */
  /* Copies a matrix, one of whose strides is 1, as rows of whole vectors. `half` is as wk_gemm's b_half. */
  void (*pack)(void *to, int64_t stride, wk_matrix from, wk_dtype half, int64_t rows, int64_t columns);
} wk_gemm_kernels;

/* Those for bfloat16 take pairs, and only multiply and pack. */
const wk_gemm_kernels *wk_gemm_kernels_for(wk_dtype dtype);

/* Applies an activation in place to n float32 or float64 values. */
void wk_activate(wk_activation activation, wk_dtype dtype, void *values, int64_t n);

#endif
