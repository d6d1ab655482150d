/* What the host passes to each program in this folder. It is compiled on both sides, so the layouts agree. */
#ifndef WK_CUDA_KERNELS_ARGUMENTS_H
#define WK_CUDA_KERNELS_ARGUMENTS_H

#ifndef __CUDACC_RTC__
#include "core/scalar/frame.h"
#endif

enum {
  WK_CUDA_BLOCK = 256,   /* threads, unless a program says otherwise */
  WK_CUDA_OPERANDS = 5,  /* of a map, counting its output */
  WK_CUDA_CONSTANTS = 3, /* of a map */
  WK_CUDA_IN_FLIGHT = 4, /* loads that a thread issues before it waits, where each is narrow */
  WK_CUDA_ROW_BLOCK = 1024,
  WK_CUDA_ROW_HELD = 16, /* elements of a row that a thread keeps in registers */
  WK_CUDA_SORT_TILE = 1024,
  WK_CUDA_ATTENTION_BLOCK = 512,
  WK_CUDA_ATTENTION_DEPTH = 256, /* the most features that attend takes */
};

/* For n below 2^31, n / size is (high half of n * multiplier + n) >> shift: Granlund and Montgomery, 1994. */
typedef struct wk_cuda_dim {
  int64_t size;
  uint32_t multiplier, shift;
  int64_t strides[WK_CUDA_OPERANDS];
} wk_cuda_dim;

/* Turns a count into each operand's offset. Dimension 0 is the innermost, and there is at least one. */
typedef struct wk_cuda_walk {
  int64_t count;
  int64_t ndim;
  wk_cuda_dim dims[WK_FRAME_DIMS];
} wk_cuda_walk;

typedef union wk_cuda_operand {
  void *data;
  wk_bits128 value; /* the bytes of a cpu scalar */
} wk_cuda_operand;

typedef struct wk_cuda_packed_map {
  wk_cuda_operand operands[WK_CUDA_OPERANDS];
  double constants[WK_CUDA_CONSTANTS];
  int64_t count;
  uint32_t repeats; /* a bit for each operand that is broadcast along the innermost dimension */
} wk_cuda_packed_map;

typedef struct wk_cuda_strided_map {
  wk_cuda_packed_map map;
  wk_cuda_walk walk; /* over packs */
} wk_cuda_strided_map;

typedef struct wk_cuda_items {
  wk_frame frame;
  int64_t count;
} wk_cuda_items;

/* With several blocks along y, each leaves its result in partials[split, output], and a second launch, which has
   `splits` set, combines those. */
typedef struct wk_cuda_reduction {
  void *out;
  int64_t *positions;
  const void *in;
  void *partials;
  int64_t splits;
  double constants[WK_CUDA_CONSTANTS];
  bool along_x; /* an output's threads lie along x, and else along y */
  bool largest;
  wk_cuda_walk kept, reduced; /* the strides are in's, then out's; one of them is over packs */
} wk_cuda_reduction;

typedef struct wk_cuda_rows {
  void *out, *mean, *rstd;
  const void *in, *weight, *bias;
  int64_t rows, length;
  double eps;
  bool logarithm, centre;
} wk_cuda_rows;

typedef struct wk_cuda_sort_entry {
  uint64_t key;
  int64_t position;
} wk_cuda_sort_entry;

/* Each row is in sorted runs of `width` entries, of which the first `kept` survive. Run r starts at entry
   r * min(width, kept) of its row of `from`. Where `to` is null, the launch writes the results instead. */
typedef struct wk_cuda_sorting {
  void *values;
  int64_t *positions;
  const void *in;
  const wk_cuda_sort_entry *from;
  wk_cuda_sort_entry *to;
  int64_t rows, length, kept, width, pitch, row_stride, stride;
  bool descending;
} wk_cuda_sorting;

typedef struct wk_cuda_matrices {
  void *data;
  int64_t batch_stride, row_stride, column_stride;
} wk_cuda_matrices;

/* out = alpha * a b + beta * out */
typedef struct wk_cuda_product {
  wk_cuda_matrices out, a, b;
  int64_t batch, m, n, k;
  double alpha, beta;
} wk_cuda_product;

typedef struct wk_cuda_heads {
  void *data;
  int64_t strides[4];
} wk_cuda_heads;

/* attention_weights reads packed scores from q, and writes packed weights to out. */
typedef struct wk_cuda_attention {
  wk_cuda_heads out, q, k, v, mask;
  int64_t batch, heads, group, queries, keys, depth, value_depth;
  int64_t first_query; /* the place of query 0 among all of them, for the causal mask */
  double scale;
  bool causal;
} wk_cuda_attention;

#endif
