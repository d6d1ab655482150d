/* The checks and small steps that operators share. Each passes NULL through, and a failed check sets the error. */
#ifndef WK_OPS_SUPPORT_H
#define WK_OPS_SUPPORT_H

#include "ops/operator.h"

/* The tail of a factory's signature. */
#define WK_OPTIONS "dtype dtype=None, device device=None, bool requires_grad=false, bool pin_memory=false"

typedef struct wk_options {
  wk_dtype dtype;
  wk_device device;
  bool pinned;
} wk_options;

/* The one merge of options. `given` points at the arguments of WK_OPTIONS, which override `own`; a device of own's
   type with no index keeps own's index. */
wk_options wk_merge_options(wk_options own, const wk_value *given);
static inline wk_options wk_options_of(const wk_tensor *tensor) {
  return (wk_options){tensor->dtype, tensor->device, false};
}
static inline wk_options wk_default_options(wk_dtype dtype) { return (wk_options){dtype, wk_default_device(), false}; }
wk_tensor *wk_new(wk_ints shape, wk_options options);
wk_tensor *wk_new_zeroed(wk_ints shape, wk_dtype dtype, wk_device device);

/* An uninitialised, packed tensor for the call's result: its destination if that fits and overlaps no argument. */
wk_tensor *wk_new_result(const wk_call *call, wk_ints shape, wk_dtype dtype, wk_device device);
/* A copy of `self` to update into the result: self itself in an in-place call where no other argument overlaps it.
   Make every check before the first write. */
wk_tensor *wk_result_from(const wk_call *call, wk_tensor *self);

/* Each is the tensor itself where it already fits, and is recorded like any operator. WK_NONE passes through. */
wk_tensor *wk_cast(wk_tensor *tensor, wk_dtype dtype);
wk_tensor *wk_packed(wk_tensor *tensor);
wk_tensor *wk_on_device(wk_tensor *tensor, wk_device device);
/* Halves as float32, for a composite that would otherwise round at each step. */
wk_tensor *wk_widened(wk_tensor *tensor);

/* Copies with broadcasting and conversion, between any devices, and records nothing. Returns `to`. */
wk_tensor *wk_assign(wk_tensor *to, wk_tensor *from);
wk_tensor *wk_assign_with(wk_tensor *to, wk_tensor *from, bool non_blocking);

/* The values as a packed cpu tensor of `dtype`, whose wk_data is safe to read. Meta has none to give, so this is for
   operators whose results' shapes depend on values. */
wk_tensor *wk_to_host(wk_tensor *tensor, wk_dtype dtype);
/* The first element of a real tensor, as a bool, an integer or a real. */
bool wk_read_item(wk_tensor *tensor, wk_value *value);
/* The error for reading a meta tensor. */
void *wk_fail_no_data(void);
/* A tensor on `device` with a copy of the packed values at `data`. */
wk_tensor *wk_from_host(const void *data, wk_ints shape, wk_dtype dtype, wk_device device);

/* The value of an operand that is_number. It was given with the call, so it is known on every device. */
static inline double wk_number_value(const wk_tensor *number) {
  if (number->dtype == WK_FLOAT64) return *(const double *)wk_data(number);
  return number->dtype == WK_INT64 ? (double)*(const int64_t *)wk_data(number) : *(const uint8_t *)wk_data(number);
}

/* The dtype of arithmetic on these: tensors with dimensions outrank 0-dim ones, which outrank numbers. */
wk_dtype wk_result_type(wk_tensors tensors);
/* The default dtype in place of bool or an integer. */
static inline wk_dtype wk_inexact_dtype(wk_dtype dtype) { return wk_is_inexact(dtype) ? dtype : wk_default_dtype(); }

/* Runs an item kernel; see core/launch.h for the fields. If the kernel has no loop for `dtype`, the tensors of that
   dtype go through the nearest type that it has (halves through float, small integers through int64), outputs too. */
wk_tensor *wk_run_items(wk_launch launch);
#define WK_RUN_ITEMS(name, ...) wk_run_items((wk_launch){.kernel = &name##_kernel, __VA_ARGS__})

/* Checks of values, made on the device: they pass on meta, and a GPU reports them by its next synchronisation, so
   later kernels must stay safe regardless. `message` is a string literal, and may have a WK_HINT. */
bool wk_require_all(wk_tensor *condition, wk_error_kind kind, const char *message);
bool wk_require_positions(wk_tensor *positions, int64_t size, bool from_end);

/* WK_NONE passes these. */
bool wk_check_ndim(const wk_tensor *tensor, int least, int most);
bool wk_check_shape(const wk_tensor *tensor, wk_ints shape);
bool wk_check_dtype(const wk_tensor *tensor, wk_dtype dtype);
bool wk_check_floating(const wk_tensor *tensor);
bool wk_check_inexact(const wk_tensor *tensor);
bool wk_check_real(const wk_tensor *tensor);
bool wk_check_device(const wk_tensor *tensor, wk_device device);
/* That a result may have this many dimensions. */
bool wk_check_rank(int64_t ndim);
bool wk_check_at_least(const char *parameter, int64_t value, int64_t least);

/* Check a `position` argument, and count it from the front. */
bool wk_wrap_dim(const char *parameter, int64_t *dim, int ndim);
bool wk_wrap_position(const char *parameter, int64_t *position, int64_t size);

/* The channels-last format if a tensor's strides are in that order, else the contiguous one. */
wk_memory_format wk_image_format(const wk_tensor *tensor);
wk_tensor *wk_new_image(wk_ints shape, wk_dtype dtype, wk_device device, wk_memory_format format);

#endif
