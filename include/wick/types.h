/* The constants that wick's C API shares with its core. A host includes wick/wick.h. */
#ifndef WICK_TYPES_H
#define WICK_TYPES_H

typedef enum wk_dtype {
  WK_BOOL,
  WK_UINT8,
  WK_INT8,
  WK_INT16,
  WK_INT32,
  WK_INT64,
  WK_FLOAT16,
  WK_BFLOAT16,
  WK_FLOAT32,
  WK_FLOAT64,
  WK_COMPLEX64,
  WK_COMPLEX128,
  WK_DTYPE_COUNT
} wk_dtype;

typedef enum wk_error_kind {
  WK_TYPE_ERROR,
  WK_VALUE_ERROR,
  WK_INDEX_ERROR,
  WK_SHAPE_ERROR,
  WK_DEVICE_ERROR,
  WK_NOT_IMPLEMENTED_ERROR,
  WK_OUT_OF_MEMORY_ERROR,
  WK_IO_ERROR,
  WK_RUNTIME_ERROR,
  WK_ERROR_KIND_COUNT
} wk_error_kind;

#endif
