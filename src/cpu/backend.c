#include <stdlib.h>
#include <string.h>

#include "core/routines.h"
#include "cpu/cpu.h"
#include "cpu/fft.h"
#include "cpu/isa.h"
#include "cpu/lapack.h"
#include "cpu/pool.h"
#include "cpu/products.h"
#include "cpu/reductions.h"

wk_isa wk_cpu_isa;
const char *const wk_isa_names[WK_ISA_COUNT] = {[WK_BASELINE] = "baseline", [WK_AVX2] = "avx2", [WK_AVX512] = "avx512"};

static wk_isa best_isa(void) {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2"))
    return WK_BASELINE;
  bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
              __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return wide ? WK_AVX512 : WK_AVX2;
#else
  return WK_BASELINE;
#endif
}

void wk_cpu_start(void) {
  const char *cap = getenv("WICK_ISA");
  wk_cpu_isa = best_isa();
  for (wk_isa isa = WK_BASELINE; cap && isa < wk_cpu_isa; isa++)
    if (strcmp(cap, wk_isa_names[isa]) == 0) wk_cpu_isa = isa;
  wk_cpu_allocator_start();
  wk_packings_start();
}

static bool supports(int routine, int dtype) {
  switch (routine) {
    case WK_ATTENTION: return wk_dtypes[dtype].compute == WK_FLOAT32;
    case WK_CONVOLUTION: return dtype == WK_FLOAT32 || (dtype == WK_BFLOAT16 && wk_gemm_takes_pairs());
    case WK_ATTENTION_BACKWARD:
    case WK_QUANTIZED_PRODUCT:
    case WK_QUANTIZED_CONVOLUTION:
    case WK_CONVOLUTION_INPUT_GRAD:
    case WK_CONVOLUTION_WEIGHT_GRAD: return dtype == WK_FLOAT32;
    case WK_HOUSEHOLDER_PRODUCT: return wk_lapack_is_present();
    default: return false;
  }
}

static bool run_routine(const wk_launch *launch) {
  switch (launch->routine) {
    case WK_EACH_ITEM: return wk_cpu_each_item(launch);
    case WK_REDUCE: return wk_cpu_reduce(launch);
    case WK_ARG_REDUCE: return wk_cpu_arg_reduce(launch);
    case WK_SORT: return wk_cpu_sort(launch);
    case WK_MATMUL: return wk_cpu_matmul(launch);
    case WK_SOFTMAX: return wk_cpu_softmax(launch);
    case WK_NORMALIZE_ROWS: return wk_cpu_normalize_rows(launch);
    case WK_ATTENTION: return wk_cpu_attention(launch);
    case WK_ATTENTION_BACKWARD: return wk_cpu_attention_backward(launch);
    case WK_CONVOLUTION: return wk_cpu_convolution(launch);
    case WK_CONVOLUTION_INPUT_GRAD: return wk_cpu_convolution_input_grad(launch);
    case WK_CONVOLUTION_WEIGHT_GRAD: return wk_cpu_convolution_weight_grad(launch);
    case WK_LU:
    case WK_CHOLESKY:
    case WK_QR:
    case WK_HOUSEHOLDER_PRODUCT:
    case WK_EIGH:
    case WK_EIG:
    case WK_SVD: return wk_cpu_decompose(launch);
    case WK_FFT: return wk_cpu_fft(launch);
    case WK_QUANTIZED_PRODUCT: return wk_cpu_quantized_product(launch);
    case WK_QUANTIZED_CONVOLUTION: return wk_cpu_quantized_convolution(launch);
    default: return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "The cpu has no routine %d", launch->routine);
  }
}

static bool run(const wk_launch *launch, wk_device device) {
  (void)device;
  /* Copies and maps are the commonest launches, and keep no space for each worker. */
  if (launch->routine == WK_COPY) return wk_cpu_copy(launch);
  if (launch->routine == WK_MAP_ELEMENTS) return wk_cpu_map(launch);
  int outer = wk_hold_thread_count();
  bool ok = run_routine(launch);
  wk_restore_thread_count(outer);
  return ok;
}

const wk_backend wk_cpu_backend = {.allocate = wk_cpu_allocate, .trim = wk_cpu_trim, .supports = supports, .run = run};
