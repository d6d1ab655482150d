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

/* ncclUniqueId */
typedef struct wk_nccl_id {
  char bytes[128];
} wk_nccl_id;

#define WK_CUDNN_RANKING                                                                                               \
  (void *handle, void *a, void *b, void *window, void *c, int wanted, int *found, wk_cudnn_choice *choices)
#define WK_CUDNN_SIZING (void *handle, void *a, void *b, void *window, void *c, int algorithm, size_t *bytes)
#define WK_CUDNN_RUNNING                                                                                               \
  (void *handle, const void *alpha, void *a, const void *a_data, void *b, const void *b_data, void *window,            \
   int algorithm, void *workspace, size_t workspace_bytes, const void *beta, void *c, void *c_data)

/* A cuSOLVER routine takes its own parameters and then one of the last two lists. A matrix's `rows` is its stride. */
#define WK_CUSOLVER_MATRIX int64_t n, int type, void *a, int64_t a_rows
#define WK_CUSOLVER_GETRF void *handle, void *options, int64_t m, WK_CUSOLVER_MATRIX
#define WK_CUSOLVER_POTRF void *handle, void *options, int triangle, WK_CUSOLVER_MATRIX
#define WK_CUSOLVER_GEQRF WK_CUSOLVER_GETRF, int tau_type, void *tau
#define WK_CUSOLVER_SYEVD                                                                                              \
  void *handle, void *options, int mode, int triangle, WK_CUSOLVER_MATRIX, int values_type, void *values
#define WK_CUSOLVER_GEEV                                                                                               \
  void *handle, void *options, int left_mode, int right_mode, WK_CUSOLVER_MATRIX, int values_type, void *values,       \
      int left_type, void *left, int64_t left_rows, int right_type, void *right, int64_t right_rows
#define WK_CUSOLVER_GESVD                                                                                              \
  void *handle, void *options, signed char u_mode, signed char vh_mode, int64_t m, WK_CUSOLVER_MATRIX,                 \
      int values_type, void *values, int u_type, void *u, int64_t u_rows, int vh_type, void *vh, int64_t vh_rows
#define WK_CUSOLVER_SIZING int compute_type, size_t *device_bytes, size_t *host_bytes
#define WK_CUSOLVER_RUNNING                                                                                            \
  int compute_type, void *on_device, size_t device_bytes, void *on_host, size_t host_bytes, int *info

#endif
