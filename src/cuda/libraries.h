/* NVIDIA's libraries, each opened on first use. Building needs none of their headers: libraries/ declares what wick
   calls, with handles as pointers and enumerations as ints, and spec/cuda/declarations.cpp holds that to the Toolkit.
 */
#ifndef WK_CUDA_LIBRARIES_H
#define WK_CUDA_LIBRARIES_H

#include <stdbool.h>

#include "cuda/libraries/types.h"

#define WK_NV_CONSTANT(name, value) enum { name = (value) };
#define WK_NV_FUNCTION(Result, name, parameters)
#include "cuda/libraries/all.inc"

typedef struct wk_nvidia {
#define WK_NV_CONSTANT(name, value)
#define WK_NV_FUNCTION(Result, name, parameters) Result(*name) parameters; // NOLINT(bugprone-macro-parentheses)
#include "cuda/libraries/all.inc"
} wk_nvidia;

/* A library's functions are here once it is open. */
extern wk_nvidia wk_nv;

typedef enum wk_cuda_library {
  WK_DRIVER,
  WK_NVRTC,
  WK_CUBLASLT,
  WK_CUDNN,
  WK_CUSOLVER,
  WK_CUFFT,
  WK_NCCL,
  WK_CUDA_LIBRARY_COUNT
} wk_cuda_library;

/* Fails with a DeviceError that names what is missing. The outcome of the first try stands for the process. */
bool wk_cuda_open(wk_cuda_library library);
/* The same with no error, for a library that wick can do without. */
bool wk_cuda_has(wk_cuda_library library);

bool wk_cuda_fail(wk_cuda_library library, int status, const char *doing) __attribute__((cold));

/* Whether a library's call succeeded. If not, the error says what could not be done: `doing` is "launch a kernel". */
static inline bool wk_cuda_check(wk_cuda_library library, int status, const char *doing) {
  return status == 0 || wk_cuda_fail(library, status, doing);
}

#endif
