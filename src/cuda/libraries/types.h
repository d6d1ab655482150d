/* The structs and the long parameter lists that the declarations in this folder name. */
#ifndef WK_CUDA_LIBRARIES_TYPES_H
#define WK_CUDA_LIBRARIES_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* cublasLtMatmulHeuristicResult_t */
typedef struct wk_cublas_choice {
  uint64_t algorithm[8];
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
} wk_cublas_choice;

/* cudnnConvolutionFwdAlgoPerf_t, and its two backward twins */
typedef struct wk_cudnn_choice {
  int algorithm, status;
  float time;
  size_t workspace_bytes;
  int determinism, math;
  int reserved[3];
} wk_cudnn_choice;

#define WK_CUDNN_RANKING                                                                                               \
  (void *handle, void *a, void *b, void *window, void *c, int wanted, int *found, wk_cudnn_choice *choices)
#define WK_CUDNN_SIZING (void *handle, void *a, void *b, void *window, void *c, int algorithm, size_t *bytes)
#define WK_CUDNN_RUNNING                                                                                               \
  (void *handle, const void *alpha, void *a, const void *a_data, void *b, const void *b_data, void *window,            \
   int algorithm, void *workspace, size_t workspace_bytes, const void *beta, void *c, void *c_data)

#endif
