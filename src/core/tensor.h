/* A tensor: a strided view of a storage, with its place in the gradient graph.

   Dimensions and scalar positions count from 0 in C. Positions stored *inside* a tensor count from 1 everywhere, as
   tensors pass between C and Lua with nothing to say which of them hold positions. */
#ifndef WK_CORE_TENSOR_H
#define WK_CORE_TENSOR_H

#include <inttypes.h>

#include "core/dtype.h"
#include "core/error.h"
#include "core/storage.h"

enum { WK_MAX_DIMS = 16 };

typedef struct wk_tensor wk_tensor;

/* Borrowed lists. */
typedef struct wk_ints {
  const int64_t *at;
  int count;
} wk_ints;
typedef struct wk_reals {
  const double *at;
  int count;
} wk_reals;
typedef struct wk_tensors {
  wk_tensor *const *at;
  int count;
} wk_tensors;

#define WK_LIST_OF(list, item, ...) ((list){(item[]){__VA_ARGS__}, (int)(sizeof((item[]){__VA_ARGS__}) / sizeof(item))})
#define WK_INTS(...) WK_LIST_OF(wk_ints, int64_t, __VA_ARGS__)
#define WK_REALS(...) WK_LIST_OF(wk_reals, double, __VA_ARGS__)
#define WK_TENSORS(...) WK_LIST_OF(wk_tensors, wk_tensor *, __VA_ARGS__)
#define WK_NO_INTS ((wk_ints){NULL, 0})

/* Up to one number per dimension, held by value: a shape being built, say. */
typedef struct wk_dims {
  int64_t at[WK_MAX_DIMS];
  int count;
} wk_dims;

static inline wk_ints wk_list(const wk_dims *dims) { return (wk_ints){dims->at, dims->count}; }

/* See ops/graph.h. */
typedef struct wk_history {
  struct wk_node *node; /* what computed this tensor; NULL for a leaf */
  wk_tensor *leaf;      /* in a node's copy of a leaf, the leaf itself */
  wk_tensor *grad;
  wk_object *hooks;     /* a leaf's list of hooks, or any other tensor's retainer */
  wk_tensor *base;      /* of a view, the tensor that owns the history of their memory */
  atomic_int stand_ins; /* how many of this tensor's references are another's `leaf` */
  uint32_t epoch;       /* counts the recorded writes to a base; a view holds the count that its own history reflects */
  uint16_t output;      /* which of the node's results this is */
  bool requires_grad;
} wk_history;

struct wk_tensor {
  wk_object object;
  wk_storage *storage; /* NULL in a copy that a node keeps only for its shape */
  int64_t offset;      /* in elements, as are strides, which are never negative */
  int64_t numel;
  int ndim;
  wk_dtype dtype;
  wk_device device;
  bool contiguous;   /* packed in row-major order */
  bool is_number;    /* made from plain numbers, so its dtype yields to any tensor's */
  bool is_parameter; /* registers itself when assigned to a module */
  wk_history history;
  /* With no dimensions, sizes[0] and strides[0] are 1, so dimension 0 can be read as PyTorch lets it be named. */
  int64_t sizes[WK_MAX_DIMS];
  int64_t strides[WK_MAX_DIMS];
};

/* An absent argument, result or gradient. NULL always means failure. */
extern wk_tensor wk_none;
#define WK_NONE (&wk_none)

typedef enum wk_memory_format {
  WK_PRESERVE_FORMAT,
  WK_CONTIGUOUS_FORMAT,
  WK_CHANNELS_LAST,
  WK_CHANNELS_LAST_3D,
  WK_MEMORY_FORMAT_COUNT
} wk_memory_format;
extern const char *const wk_memory_format_names[WK_MEMORY_FORMAT_COUNT];

/* New tensors belong to the scope, are uninitialised and have no history. Sizes are checked, and NULL passes through.
 */
wk_tensor *wk_tensor_new(wk_ints shape, wk_dtype dtype, wk_device device);
wk_tensor *wk_tensor_new_strided(wk_ints shape, wk_ints strides, wk_dtype dtype, wk_device device);
/* Of like's shape and device. WK_PRESERVE_FORMAT packs the dimensions in the order that like has them. */
wk_tensor *wk_tensor_new_like(const wk_tensor *like, wk_dtype dtype, wk_memory_format format);
/* Any view of a storage, checked against its bounds. */
wk_tensor *wk_tensor_over(wk_storage *storage, wk_dtype dtype, wk_ints shape, wk_ints strides, int64_t offset);
/* The same memory and geometry, with no history. After editing its geometry, call wk_tensor_refresh. */
wk_tensor *wk_tensor_alias(const wk_tensor *tensor);
/* For wk_release to call before it drops one of several references. A leaf's gradient may have been computed from it,
   and so may what was later written to it. So once only graphs hold it, it gives up both, which would be cycles. */
void wk_break_cycles(wk_tensor *tensor);
/* Recomputes numel and contiguous from ndim, sizes and strides. Fails on a negative size or an overflow. */
wk_tensor *wk_tensor_refresh(wk_tensor *tensor);
/* Makes the tensor a view of what `source` views, keeping its identity and its history. */
void wk_tensor_rebind(wk_tensor *tensor, const wk_tensor *source);

/* Plain numbers as operands: 0-dim cpu tensors of float64, int64 and bool. */
wk_tensor *wk_number(double value);
wk_tensor *wk_integer(int64_t value);
wk_tensor *wk_boolean(bool value);

static inline wk_ints wk_shape(const wk_tensor *tensor) { return (wk_ints){tensor->sizes, tensor->ndim}; }
static inline wk_ints wk_strides(const wk_tensor *tensor) { return (wk_ints){tensor->strides, tensor->ndim}; }
/* A negative dim counts from the end. It is not checked. */
static inline int64_t wk_size(const wk_tensor *tensor, int64_t dim) {
  return tensor->sizes[dim < 0 ? dim + (tensor->ndim ? tensor->ndim : 1) : dim];
}
static inline int wk_element_size(const wk_tensor *tensor) { return wk_dtypes[tensor->dtype].size; }
/* The first element. For kernels alone: operators reach values through wk_run or wk_to_host. */
static inline void *wk_data(const wk_tensor *tensor) {
  return tensor->storage->data + tensor->offset * wk_element_size(tensor);
}

/* `list` has at most WK_MAX_DIMS items. */
wk_dims wk_dims_of(wk_ints list);
static inline bool wk_ints_equal(wk_ints a, wk_ints b) {
  if (a.count != b.count) return false;
  for (int i = 0; i < a.count; i++)
    if (a.at[i] != b.at[i]) return false;
  return true;
}
/* The product of at[first] up to, but not including, at[end]. */
int64_t wk_product(wk_ints list, int64_t first, int64_t end);
/* "{2, 3}", for messages. */
const char *wk_ints_text(wk_ints list);
static inline const char *wk_shape_text(const wk_tensor *tensor) { return wk_ints_text(wk_shape(tensor)); }

/* Widens *shape to what it and `other` broadcast to, or fails with a ShapeError that blames `culprit`. */
bool wk_broadcast_into(wk_dims *shape, wk_ints other, const wk_tensor *culprit);
/* Whether `from` broadcasts to exactly `to`. Sets no error. */
bool wk_broadcasts_to(wk_ints from, wk_ints to);
/* The strides that pack `shape` in a format. Fails if the format is for another number of dimensions. */
bool wk_format_strides(wk_ints shape, wk_memory_format format, wk_dims *strides);
/* The strides that pack its dimensions in the order that it has them in memory. */
wk_dims wk_packed_strides_like(const wk_tensor *tensor);
bool wk_has_format(const wk_tensor *tensor, wk_memory_format format);
/* Whether its elements fill a range of memory exactly once, in any order. */
bool wk_is_dense(const wk_tensor *tensor);
/* Whether several of its elements surely share one address, as after expand. */
bool wk_overlaps_itself(const wk_tensor *tensor);
/* How many elements of storage it covers, from its first to its last. */
int64_t wk_extent(const wk_tensor *tensor);
/* Whether the ranges of memory that two tensors span meet. */
bool wk_may_overlap(const wk_tensor *a, const wk_tensor *b);
bool wk_same_view(const wk_tensor *a, const wk_tensor *b);

#endif
