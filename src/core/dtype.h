/* Element types, their traits and how they promote. */
#ifndef WK_CORE_DTYPE_H
#define WK_CORE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "wick/types.h"

/* Ordered so that a value of one category can be stored in any later one. */
typedef enum wk_category { WK_BOOLEAN, WK_INTEGRAL, WK_FLOATING, WK_COMPLEX } wk_category;

typedef struct wk_dtype_traits {
  const char *name;  /* "float32" */
  const char *alias; /* "float", or NULL */
  const char *title; /* "Float", as in errors and in "wick.FloatTensor" */
  int size;
  wk_category category;
  wk_dtype compute;       /* what kernels calculate in: int64, float32, float64 or complex128 */
  double lowest, highest; /* the finite range */
  double epsilon, tiny;   /* the gap above 1 and the least normal number; 0 for integers */
} wk_dtype_traits;

extern const wk_dtype_traits wk_dtypes[WK_DTYPE_COUNT];

static inline bool wk_is_floating(wk_dtype dtype) { return dtype >= WK_FLOAT16 && dtype <= WK_FLOAT64; }
static inline bool wk_is_complex(wk_dtype dtype) { return dtype >= WK_COMPLEX64; }
static inline bool wk_is_integral(wk_dtype dtype) { return dtype >= WK_UINT8 && dtype <= WK_INT64; }
static inline bool wk_is_half(wk_dtype dtype) { return dtype == WK_FLOAT16 || dtype == WK_BFLOAT16; }
/* Floating or complex: the dtypes that can have a gradient. */
static inline bool wk_is_inexact(wk_dtype dtype) { return dtype >= WK_FLOAT16; }

/* The smallest dtype that holds both, as torch.promote_types. */
wk_dtype wk_promote_types(wk_dtype a, wk_dtype b);
/* The dtype of a complex dtype's parts; any other dtype is its own. */
wk_dtype wk_real_dtype(wk_dtype dtype);
wk_dtype wk_complex_dtype(wk_dtype dtype);
/* The dtype that stands for all of this one's size, where elements are only moved. */
static inline wk_dtype wk_bits_dtype(wk_dtype dtype) {
  int size = wk_dtypes[dtype].size;
  return size == 4 ? WK_INT32 : size == 8 ? WK_INT64 : size == 2 ? WK_INT16 : size == 1 ? WK_UINT8 : WK_COMPLEX128;
}
/* Finds a dtype by its name or alias. Sets no error. */
bool wk_dtype_named(const char *name, wk_dtype *dtype);

#endif
