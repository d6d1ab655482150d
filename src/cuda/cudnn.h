/* What convolution and attention need of cuDNN. */
#ifndef WK_CUDA_CUDNN_H
#define WK_CUDA_CUDNN_H

#include "cuda/routines.h"

enum { WK_CUDNN_ALIGNMENT = 16, WK_CUDNN_WORKSPACE_BYTES = 1 << 30 };

/* The cudnnDataType_t of each floating dtype. */
extern const int wk_cudnn_types[WK_DTYPE_COUNT];

/* Makes gpu->cudnn if need be, under gpu->lock, and gives cuDNN's status. */
static inline int wk_cudnn_start(wk_gpu *gpu) { return gpu->cudnn ? 0 : wk_nv.cudnnCreate(&gpu->cudnn); }

/* A tensor of a graph. One that is neither in memory nor a number lives only inside the fused kernel. */
typedef enum wk_cudnn_place { WK_CUDNN_UNUSED, WK_CUDNN_IN_MEMORY, WK_CUDNN_NUMBER, WK_CUDNN_INSIDE } wk_cudnn_place;

typedef struct wk_cudnn_value {
  int place, type;
  int64_t sizes[4], strides[4];
} wk_cudnn_value;

typedef enum wk_cudnn_kind { WK_CUDNN_END, WK_CUDNN_PRODUCT, WK_CUDNN_MAP, WK_CUDNN_REDUCTION } wk_cudnn_kind;

/* An operation, in cuDNN's `mode`, on values that are named by their index. Index 0 is none. */
typedef struct wk_cudnn_step {
  int kind, mode, out, in[3];
  int axis; /* that CUDNN_POINTWISE_GEN_INDEX counts along */
} wk_cudnn_step;

enum { WK_CUDNN_VALUES = 24, WK_CUDNN_STEPS = 16 };

/* It has no padding, as it is compared byte for byte. */
typedef struct wk_cudnn_graph {
  wk_cudnn_value values[WK_CUDNN_VALUES];
  wk_cudnn_step steps[WK_CUDNN_STEPS];
} wk_cudnn_graph;

/* `data` has the address of each value that is in memory, and the host's address of each number. A graph that is not
   among the latest few costs a compilation. Whatever goes wrong in cuDNN, the work is declined. */
wk_cuda_outcome wk_cudnn_run(wk_gpu *gpu, const wk_cudnn_graph *graph, void *const data[WK_CUDNN_VALUES]);

/* The launch is WK_ATTENTION's. */
wk_cuda_outcome wk_cudnn_attend(wk_gpu *gpu, const wk_launch *launch);
/* What it does to a mask, which wk_kernels does not list. */
enum { WK_MASK_PEAK, WK_MASK_LIFT, WK_MASK_MUTE, WK_MASK_BLANK, WK_MASK_KERNELS };
extern const wk_kernel wk_cuda_mask_kernels[WK_MASK_KERNELS];

#endif
