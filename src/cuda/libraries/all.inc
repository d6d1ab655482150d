/* Define WK_NV_CONSTANT(name, value) and WK_NV_FUNCTION(Result, name, (parameters)), then include this. */
#include "cuda/libraries/cublaslt.inc"
#include "cuda/libraries/cudnn.inc"
#include "cuda/libraries/cufft.inc"
#include "cuda/libraries/cusolver.inc"
#include "cuda/libraries/driver.inc"
#include "cuda/libraries/nccl.inc"
#include "cuda/libraries/nvrtc.inc"
#undef WK_NV_CONSTANT
#undef WK_NV_FUNCTION
