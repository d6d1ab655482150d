/* wick's C API, with no Lua in it. docs/embedding.md is the guide.

   - A function that fails returns NULL, false or -1, and wk_get_error says why. None aborts, prints or jumps.
   - A NULL tensor fails any function that can fail, with the earlier error intact. So check once, at the end.
   - Every tensor that a function returns is the caller's, to hand to wk_tensor_release.
   - Dimensions and positions that are numbers count from 0, and negative ones from the end. Positions inside tensors
     count from 1, as in Lua, and so do those in error messages. A range includes its end.
   - Any thread may call. Several may read one tensor at once, but not while another writes to it. */
#ifndef WICK_WICK_H
#define WICK_WICK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "types.h"

#define WK_VERSION "0.1.0"

#if !defined _WIN32
#define WK_API __attribute__((visibility("default")))
#elif defined WK_EXPORTS
#define WK_API __declspec(dllexport)
#else
#define WK_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Errors */

typedef struct wk_error_info {
  wk_error_kind kind;
  const char *name; /* "ShapeError" */
  const char *message;
  const char *hint; /* "" if there is none */
} wk_error_info;

/* This thread's latest error. Its text lasts until the thread next calls a function that can fail. */
WK_API wk_error_info wk_get_error(void);
/* For a host's own operator, before it returns NULL. The hint may be NULL. */
WK_API void wk_set_error(wk_error_kind kind, const char *message, const char *hint);

/* The host's controls */

/* Makes all of wick's cpu memory come from the host, and fails unless it is the first call. Both functions are called
   from any thread, until the process ends. Memory is aligned as malloc's, or NULL if there is none. */
WK_API bool wk_set_allocator(void *(*allocate)(size_t bytes, void *context), void (*free)(void *memory, void *context),
                             void *context);
/* Caps the bytes of the process's live cpu tensors. 0 removes the cap. */
WK_API bool wk_set_memory_limit(size_t bytes);
/* How many threads a large operator may use, the caller's included. With 1, wick starts none. */
WK_API bool wk_set_num_threads(int count);
/* Whether this thread's calls record gradients, as they do at first. Returns the previous setting. */
WK_API bool wk_enable_grad(bool enabled);

/* Tensors */

typedef struct wk_tensor wk_tensor;

/* A cpu tensor with a copy of the values, which are packed in row-major order. Zeros if `values` is NULL. */
WK_API wk_tensor *wk_tensor_create(wk_dtype dtype, int ndim, const int64_t *sizes, const void *values);
/* A cpu tensor over the host's memory, with no copy. Strides count elements; NULL means packed. `release`, which may be
   NULL, is called with `owner` once nothing views the memory, on whichever thread lets go last. After a failure it is
   not called. */
WK_API wk_tensor *wk_tensor_wrap(wk_dtype dtype, int ndim, const int64_t *sizes, const int64_t *strides, void *data,
                                 void (*release)(void *owner), void *owner);
/* A tensor of the same values for another thread or Lua state, with no history. The two share memory until either is
   written, so neither sees the other's writes. But memory that the host can write, and a GPU's, stays shared. */
WK_API wk_tensor *wk_tensor_share(wk_tensor *tensor);

/* Both accept NULL. */
WK_API wk_tensor *wk_tensor_retain(wk_tensor *tensor);
WK_API void wk_tensor_release(wk_tensor *tensor);

/* These cannot fail, and do not accept NULL. The arrays and the text last until the tensor is changed or freed. */
WK_API int wk_tensor_ndim(const wk_tensor *tensor);
WK_API const int64_t *wk_tensor_sizes(const wk_tensor *tensor);
WK_API const int64_t *wk_tensor_strides(const wk_tensor *tensor);
WK_API int64_t wk_tensor_numel(const wk_tensor *tensor);
WK_API wk_dtype wk_tensor_dtype(const wk_tensor *tensor);
/* "cpu", "meta" or "cuda". */
WK_API const char *wk_tensor_device_type(const wk_tensor *tensor);
/* The ordinal of its CUDA device, or -1. */
WK_API int wk_tensor_device_index(const wk_tensor *tensor);

/* Copy all `count` elements out or in, as packed values of `dtype`. They convert from any dtype, layout and device. */
WK_API bool wk_tensor_read(wk_tensor *tensor, wk_dtype dtype, void *values, size_t count);
WK_API bool wk_tensor_write(wk_tensor *tensor, wk_dtype dtype, const void *values, size_t count);

/* The first element, on the tensor's device; follow its strides from there. The const pointer lasts until the tensor is
   next given to wick. The other lasts as long as its memory, from which wick then derives nothing, such as packed
   weights, as the host may write at any time. */
WK_API const void *wk_tensor_const_data(wk_tensor *tensor);
WK_API void *wk_tensor_data(wk_tensor *tensor);

/* The tensor on `device` ("cpu", "cuda:1"; NULL for its own) with `dtype`. Itself if nothing changes. */
WK_API wk_tensor *wk_tensor_to(wk_tensor *tensor, const char *device, wk_dtype dtype);
/* What backward has added up for it. Fails if that is nothing. */
WK_API wk_tensor *wk_tensor_grad(wk_tensor *tensor);

/* DLPack, with no copy. The receiver owns the managed tensor; after a failure the caller still does. */
struct DLManagedTensor;
WK_API struct DLManagedTensor *wk_tensor_to_dlpack(wk_tensor *tensor);
WK_API wk_tensor *wk_tensor_from_dlpack(struct DLManagedTensor *managed);

/* Operators */

typedef enum wk_arg_type {
  WK_ARG_NONE,
  WK_ARG_BOOL,
  WK_ARG_INT,
  WK_ARG_FLOAT,
  WK_ARG_STRING, /* also a device, a memory format or one of an operator's choices */
  WK_ARG_DTYPE,
  WK_ARG_TENSOR,
  WK_ARG_INTS,
  WK_ARG_FLOATS,
  WK_ARG_TENSORS
} wk_arg_type;

/* An argument or a result. As an argument it borrows what it points to. */
typedef struct wk_arg {
  wk_arg_type type;
  int count;           /* of a list */
  const char *keyword; /* NULL if it is positional */
  union {
    bool boolean;
    int64_t integer;
    double real;
    const char *string;
    wk_dtype dtype;
    wk_tensor *tensor;
    const int64_t *ints;
    const double *floats;
    wk_tensor *const *tensors;
  };
} wk_arg;

static inline wk_arg wk_arg_none(void) {
  wk_arg arg;
  arg.type = WK_ARG_NONE;
  arg.count = 0;
  arg.keyword = NULL;
  arg.integer = 0;
  return arg;
}

#define WK_ARG_MAKER(parameters, tag, field, length)                                                                   \
  static inline wk_arg parameters {                                                                                    \
    wk_arg arg = wk_arg_none();                                                                                        \
    arg.type = tag;                                                                                                    \
    arg.count = length;                                                                                                \
    arg.field = value;                                                                                                 \
    return arg;                                                                                                        \
  }
WK_ARG_MAKER(wk_arg_bool(bool value), WK_ARG_BOOL, boolean, 0)
WK_ARG_MAKER(wk_arg_int(int64_t value), WK_ARG_INT, integer, 0)
WK_ARG_MAKER(wk_arg_float(double value), WK_ARG_FLOAT, real, 0)
WK_ARG_MAKER(wk_arg_string(const char *value), WK_ARG_STRING, string, 0)
WK_ARG_MAKER(wk_arg_dtype(wk_dtype value), WK_ARG_DTYPE, dtype, 0)
WK_ARG_MAKER(wk_arg_tensor(wk_tensor *value), WK_ARG_TENSOR, tensor, 0)
WK_ARG_MAKER(wk_arg_ints(const int64_t *value, int count), WK_ARG_INTS, ints, count)
WK_ARG_MAKER(wk_arg_floats(const double *value, int count), WK_ARG_FLOATS, floats, count)
WK_ARG_MAKER(wk_arg_tensors(wk_tensor *const *value, int count), WK_ARG_TENSORS, tensors, count)
#undef WK_ARG_MAKER

/* wk_arg_named("out", wk_arg_tensor(y)) is Lua's {out = y}. */
static inline wk_arg wk_arg_named(const char *keyword, wk_arg arg) {
  arg.keyword = keyword;
  return arg;
}

/* Calls an operator by its name in Lua, less "wick.": "matmul", "add_", "nn.functional.gelu", or a method such as
   "view". Returns its first result, which must be a tensor. */
WK_API wk_tensor *wk_eval(const char *name, const wk_arg *args, int count);
/* For any other results. It returns how many there are, where each item of a list is one, and stores the first `room`.
   Stored tensors are the caller's, and a string lasts until the next call. */
WK_API int wk_eval_all(const char *name, const wk_arg *args, int count, wk_arg *results, int room);

/* An operator of the host's own. */
typedef struct wk_definition {
  const char *name; /* wick.NAME in Lua, and x:NAME() if the first parameter is `Tensor self` */
  /* As "Tensor self, float radius=1, dim dim=-1". The types are Tensor, Tensors, bool, int, float, ints, floats, dim,
     dims, string and dtype. A default of None makes a parameter optional, and those after a lone `*` must be named. */
  const char *signature;
  const char *doc; /* may be NULL */
  /* Gets a checked argument for each parameter. Returns a tensor for wick to own, or NULL with the error set. It is
     called from whichever thread calls the operator, and must not throw or jump. */
  wk_tensor *(*run)(const wk_arg *args, void *context);
  /* Returns the gradient of args[argument], a tensor, given that of the result. If this is NULL, the operators that
     `run` calls are recorded instead. */
  wk_tensor *(*gradient)(const wk_arg *args, int argument, wk_tensor *result, wk_tensor *grad, void *context);
  void *context;
} wk_definition;

/* Copies the definition. Call it at start-up: before other threads use wick, and before wick opens in a Lua state. */
WK_API bool wk_define(const wk_definition *definition);

/* Weights: named tensors, as safetensors */

typedef struct wk_weights wk_weights;

WK_API wk_weights *wk_weights_load(const char *path);
/* From the contents of a file, which are copied. */
WK_API wk_weights *wk_weights_parse(const void *bytes, size_t size);
/* Accepts NULL. Tensors that were taken from the weights stay valid. */
WK_API void wk_weights_release(wk_weights *weights);
/* The name at each index from 0, and NULL past the last. */
WK_API const char *wk_weights_name(const wk_weights *weights, size_t index);
/* As by wk_tensor_share, so the weights never change, and any number of threads may take from them. */
WK_API wk_tensor *wk_weights_get(const wk_weights *weights, const char *name);
/* Replaces the file in one step. After a failure, any file that was there is whole. */
WK_API bool wk_weights_save(const char *path, const char *const *names, wk_tensor *const *tensors, size_t count);

/* WK_EVAL("add", wk_arg_tensor(x), wk_arg_int(1)) counts its arguments itself. */
#ifdef __cplusplus
}
template <int count> inline wk_tensor *wk_eval(const char *name, const wk_arg (&args)[count]) {
  return wk_eval(name, args, count);
}
#define WK_EVAL(name, ...) wk_eval(name, {__VA_ARGS__})
#else
#define WK_EVAL(name, ...)                                                                                             \
  wk_eval(name, (wk_arg[]){__VA_ARGS__}, (int)(sizeof((wk_arg[]){__VA_ARGS__}) / sizeof(wk_arg)))
#endif

#endif
