#include "core/dtype.h"

#include <float.h>
#include <string.h>

const wk_dtype_traits wk_dtypes[WK_DTYPE_COUNT] = {
    [WK_BOOL] = {"bool", NULL, "Bool", 1, WK_BOOLEAN, WK_INT64, 0, 1, 0, 0},
    [WK_UINT8] = {"uint8", NULL, "Byte", 1, WK_INTEGRAL, WK_INT64, 0, UINT8_MAX, 0, 0},
    [WK_INT8] = {"int8", NULL, "Char", 1, WK_INTEGRAL, WK_INT64, INT8_MIN, INT8_MAX, 0, 0},
    [WK_INT16] = {"int16", "short", "Short", 2, WK_INTEGRAL, WK_INT64, INT16_MIN, INT16_MAX, 0, 0},
    [WK_INT32] = {"int32", "int", "Int", 4, WK_INTEGRAL, WK_INT64, INT32_MIN, INT32_MAX, 0, 0},
    [WK_INT64] = {"int64", "long", "Long", 8, WK_INTEGRAL, WK_INT64, -0x1p63, 0x1p63, 0, 0},
    [WK_FLOAT16] = {"float16", "half", "Half", 2, WK_FLOATING, WK_FLOAT32, -65504, 65504, 0x1p-10, 0x1p-14},
    [WK_BFLOAT16] = {"bfloat16", NULL, "BFloat16", 2, WK_FLOATING, WK_FLOAT32, -0x1.FEp127, 0x1.FEp127, 0x1p-7,
                     FLT_MIN},
    [WK_FLOAT32] = {"float32", "float", "Float", 4, WK_FLOATING, WK_FLOAT32, -FLT_MAX, FLT_MAX, FLT_EPSILON, FLT_MIN},
    [WK_FLOAT64] = {"float64", "double", "Double", 8, WK_FLOATING, WK_FLOAT64, -DBL_MAX, DBL_MAX, DBL_EPSILON, DBL_MIN},
    [WK_COMPLEX64] = {"complex64", "cfloat", "ComplexFloat", 8, WK_COMPLEX, WK_COMPLEX128, -FLT_MAX, FLT_MAX,
                      FLT_EPSILON, FLT_MIN},
    [WK_COMPLEX128] = {"complex128", "cdouble", "ComplexDouble", 16, WK_COMPLEX, WK_COMPLEX128, -DBL_MAX, DBL_MAX,
                       DBL_EPSILON, DBL_MIN},
};

/* The dtypes are listed so that the later of two holds both, but for these three pairs. */
wk_dtype wk_promote_types(wk_dtype a, wk_dtype b) {
  wk_dtype early = a < b ? a : b, late = a < b ? b : a;
  if (early == WK_UINT8 && late == WK_INT8) return WK_INT16;
  if (early == WK_FLOAT16 && late == WK_BFLOAT16) return WK_FLOAT32;
  if (early == WK_FLOAT64 && late == WK_COMPLEX64) return WK_COMPLEX128;
  return late;
}

wk_dtype wk_real_dtype(wk_dtype dtype) {
  return dtype == WK_COMPLEX64 ? WK_FLOAT32 : dtype == WK_COMPLEX128 ? WK_FLOAT64 : dtype;
}

wk_dtype wk_complex_dtype(wk_dtype dtype) { return wk_promote_types(dtype, WK_COMPLEX64); }

bool wk_dtype_named(const char *name, wk_dtype *dtype) {
  for (wk_dtype each = 0; each < WK_DTYPE_COUNT; each++) {
    const wk_dtype_traits *traits = &wk_dtypes[each];
    if (strcmp(name, traits->name) == 0 || (traits->alias && strcmp(name, traits->alias) == 0)) {
      *dtype = each;
      return true;
    }
  }
  return false;
}
