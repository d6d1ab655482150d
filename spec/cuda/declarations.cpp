/* Compiles only if wick's declarations of NVIDIA's libraries pass the same bytes as the Toolkit's do. */
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufftXt.h>
#include <cusolverDn.h>
#include <nccl.h>
#include <nvrtc.h>

#include <type_traits>

#include "cuda/libraries/types.h"

/* wick writes an enumeration as an int, and a handle or a struct that it only passes on as void. */
template <class Ours, class Theirs> constexpr bool agree() {
  if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>)
    return agree<std::remove_cv_t<std::remove_pointer_t<Ours>>, std::remove_cv_t<std::remove_pointer_t<Theirs>>>();
  else if constexpr (std::is_void_v<Ours>) return std::is_void_v<Theirs> || std::is_class_v<Theirs>;
  else
    return sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs> &&
           std::is_floating_point_v<Ours> == std::is_floating_point_v<Theirs>;
}

template <class Ours, class Theirs> constexpr bool same_call = false;
template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool same_call<OurResult(Ours...), TheirResult(Theirs...)> =
    agree<OurResult, TheirResult>() && (agree<Ours, Theirs>() && ...);

/* The Toolkit renames a function by a macro when its symbol changes, so a name that is one is out of date. The newer
   cuEventElapsedTime is missing from drivers before 12.8, and takes the same parameters. */
constexpr bool same_text(const char *a, const char *b) { return *a == *b && (!*a || same_text(a + 1, b + 1)); }
#define TEXT(name) #name

#define WK_NV_CONSTANT(name, value) static_assert(name == (value), #name);
#define WK_NV_FUNCTION(Result, name, parameters)                                                                       \
  static_assert(same_call<Result parameters, decltype(name)>, #name);                                                  \
  static_assert(same_text(#name, TEXT(name)) || same_text(#name, "cuEventElapsedTime"), #name " has a newer version");
#include "cuda/libraries/all.inc"

#define SAME_FIELD(Ours, ours, Theirs, theirs)                                                                         \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && sizeof(Ours::ours) == sizeof(Theirs::theirs));

SAME_FIELD(wk_cublas_choice, algorithm, cublasLtMatmulHeuristicResult_t, algo)
SAME_FIELD(wk_cublas_choice, workspace_bytes, cublasLtMatmulHeuristicResult_t, workspaceSize)
SAME_FIELD(wk_cublas_choice, status, cublasLtMatmulHeuristicResult_t, state)

#define SAME_CHOICE(Theirs)                                                                                            \
  SAME_FIELD(wk_cudnn_choice, algorithm, Theirs, algo)                                                                 \
  SAME_FIELD(wk_cudnn_choice, status, Theirs, status)                                                                  \
  SAME_FIELD(wk_cudnn_choice, workspace_bytes, Theirs, memory)                                                         \
  SAME_FIELD(wk_cudnn_choice, math, Theirs, mathType)

SAME_CHOICE(cudnnConvolutionFwdAlgoPerf_t)
SAME_CHOICE(cudnnConvolutionBwdDataAlgoPerf_t)
SAME_CHOICE(cudnnConvolutionBwdFilterAlgoPerf_t)

/* wick ors these together. */
static_assert(CUBLASLT_EPILOGUE_GELU_BIAS == (CUBLASLT_EPILOGUE_GELU | CUBLASLT_EPILOGUE_BIAS));
