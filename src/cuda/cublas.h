/* Matrix products through cuBLASLt. */
#ifndef WK_CUDA_CUBLAS_H
#define WK_CUDA_CUBLAS_H

#include "cuda/routines.h"

/* The cudaDataType of each inexact dtype. */
extern const int wk_cuda_data_types[WK_DTYPE_COUNT];

/* What is done to a product before it is stored. */
typedef struct wk_cublas_epilogue {
  const void *bias; /* one element for each column, or NULL */
  wk_activation activation;
} wk_cublas_epilogue;

/* Its ReLU is documented only as max(x, 0), which may turn NaN into 0. */
static inline bool wk_cublas_fuses(wk_activation activation) { return activation == WK_GELU_TANH; }

/* Out is packed. Each of a and b has a stride of 1 one way, and the other way at least spans that. It declines, with
   no error, where it has no algorithm for the types and the epilogue on this card. */
wk_cuda_outcome wk_cublas_multiply(wk_gpu *gpu, const wk_cuda_product *product, wk_dtype dtype, wk_dtype out_dtype,
                                   wk_cublas_epilogue epilogue);

#endif
