#include "ops/support.h"

#include <math.h>
#include <string.h>

#include "core/tracer.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/signature.h"

wk_options wk_merge_options(wk_options own, const wk_value *given) {
  enum { DTYPE, DEVICE, REQUIRES_GRAD, PIN_MEMORY };
  if (wk_given(given[DTYPE])) own.dtype = given[DTYPE].dtype;
  wk_device device = given[DEVICE].device;
  if (wk_given(given[DEVICE]) && (device.type != own.device.type || device.index >= 0)) own.device = device;
  own.pinned |= given[PIN_MEMORY].integer != 0;
  return own;
}

wk_tensor *wk_new(wk_ints shape, wk_options options) {
  if (!options.pinned) return wk_tensor_new(shape, options.dtype, options.device);
  if (options.device.type != WK_CPU)
    return wk_fail_parameter("pin_memory", WK_DEVICE_ERROR, "Only cpu memory can be pinned, not that of %s",
                             wk_device_text(options.device));
  const wk_tensor *plan = wk_tensor_new(shape, options.dtype, WK_META_DEVICE);
  return plan ? wk_tensor_over(wk_storage_new_pinned(plan->storage->bytes), plan->dtype, shape, wk_strides(plan), 0)
              : NULL;
}

wk_tensor *wk_new_zeroed(wk_ints shape, wk_dtype dtype, wk_device device) {
  wk_tensor *tensor = wk_tensor_new(shape, dtype, device);
  return tensor ? wk_assign(tensor, wk_integer(0)) : NULL;
}

static bool overlaps_arguments(const wk_call *call, const wk_tensor *tensor, int except) {
  WK_EACH_BIT (i, wk_signature_of(call->op)->tensors) {
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    for (int k = 0; k < tensors.count; k++)
      if (i != except && wk_may_overlap(tensor, tensors.at[k])) return true;
  }
  return false;
}

wk_tensor *wk_new_result(const wk_call *call, wk_ints shape, wk_dtype dtype, wk_device device) {
  wk_tensor *wanted = call->destination;
  bool fits = wanted && wanted->contiguous && wanted->dtype == dtype && wk_same_device(wanted->device, device) &&
              wk_ints_equal(wk_shape(wanted), shape) && !overlaps_arguments(call, wanted, -1);
  return fits ? wanted : wk_tensor_new(shape, dtype, device);
}

wk_tensor *wk_result_from(const wk_call *call, wk_tensor *self) {
  if (!self) return NULL;
  if (self == call->destination && !overlaps_arguments(call, self, 0)) return self;
  return wk_clone(self);
}

wk_tensor *wk_cast(wk_tensor *tensor, wk_dtype dtype) {
  if (!tensor || tensor == WK_NONE || tensor->dtype == dtype) return tensor;
  return WK_CALL(convert, tensor, tensor->device, dtype);
}

wk_tensor *wk_packed(wk_tensor *tensor) {
  if (!tensor || tensor == WK_NONE || tensor->contiguous) return tensor;
  return wk_clone(tensor, WK_CONTIGUOUS_FORMAT);
}

wk_tensor *wk_on_device(wk_tensor *tensor, wk_device device) {
  if (!tensor || tensor == WK_NONE || wk_same_device(tensor->device, device)) return tensor;
  return WK_CALL(convert, tensor, device, tensor->dtype);
}

wk_tensor *wk_widened(wk_tensor *tensor) {
  return tensor && wk_is_half(tensor->dtype) ? wk_cast(tensor, WK_FLOAT32) : tensor;
}

wk_tensor *wk_to_host(wk_tensor *tensor, wk_dtype dtype) {
  wk_tracer *tracer = wk_tracing();
  if (!tensor || (tracer && !tracer->read(tracer, tensor))) return NULL;
  if (tensor->device.type != WK_CPU || tensor->dtype != dtype || !tensor->contiguous || !tensor->storage)
    return tensor->device.type == WK_META ? wk_fail_no_data()
                                          : wk_assign(wk_tensor_new(wk_shape(tensor), dtype, WK_CPU_DEVICE), tensor);
  return wk_storage_settle(tensor->storage) ? tensor : NULL;
}

bool wk_read_item(wk_tensor *tensor, wk_value *value) {
  if (!tensor) return false;
  wk_dtype dtype = tensor->dtype;
  const wk_tensor *host = wk_to_host(tensor, wk_dtypes[dtype].compute);
  if (!host) return false;
  if (wk_is_floating(dtype))
    *value = wk_box_real(host->dtype == WK_FLOAT32 ? *(float *)wk_data(host) : *(double *)wk_data(host));
  else
    *value = (wk_value){dtype == WK_BOOL ? WK_BOOL_VALUE : WK_INT_VALUE, .integer = *(int64_t *)wk_data(host)};
  return true;
}

wk_tensor *wk_from_host(const void *data, wk_ints shape, wk_dtype dtype, wk_device device) {
  wk_tensor *host = wk_tensor_new(shape, dtype, device.type == WK_META ? device : WK_CPU_DEVICE);
  if (!host || device.type == WK_META) return host;
  if (host->numel) memcpy(wk_data(host), data, (size_t)host->storage->bytes);
  return wk_storage_begin_write(host->storage) ? wk_on_device(host, device) : NULL;
}

/* LuaJIT makes -0 of whole numbers, as in 0 * -1, so it stays the whole number that it is, sign and all. */
static wk_dtype dtype_in_promotion(const wk_tensor *tensor) {
  if (!tensor->is_number || tensor->dtype != WK_FLOAT64) return tensor->dtype;
  bool is_minus_zero = tensor->storage && *(double *)wk_data(tensor) == 0 && signbit(*(double *)wk_data(tensor));
  return is_minus_zero ? WK_INT64 : wk_default_dtype();
}

wk_dtype wk_result_type(wk_tensors tensors) {
  enum { DIMENSIONED, ZERO_DIM, NUMBER, RANKS };
  wk_dtype ranks[RANKS] = {WK_BOOL, WK_BOOL, WK_BOOL};
  for (int i = 0; i < tensors.count; i++) {
    const wk_tensor *tensor = tensors.at[i];
    if (!tensor || tensor == WK_NONE) continue;
    int rank = tensor->is_number ? NUMBER : tensor->ndim ? DIMENSIONED : ZERO_DIM;
    ranks[rank] = wk_promote_types(ranks[rank], dtype_in_promotion(tensor));
  }
  wk_dtype result = ranks[NUMBER];
  for (int rank = ZERO_DIM; rank >= DIMENSIONED; rank--) {
    wk_dtype higher = ranks[rank];
    if (wk_dtypes[result].category <= wk_dtypes[higher].category)
      result = higher;
    else if (wk_is_floating(higher))
      result = wk_complex_dtype(higher);
  }
  return result;
}

static wk_dtype loop_dtype(const wk_kernel *kernel, wk_dtype dtype) {
  if (wk_moves_bits(kernel)) return wk_bits_dtype(dtype);
  wk_dtype compute = wk_dtypes[dtype].compute;
  return kernel->dtypes & 1U << compute || compute != WK_FLOAT32 ? compute : WK_FLOAT64;
}

static wk_tensors through(wk_tensors tensors, wk_dtype from, wk_dtype to, wk_tensor **converted) {
  for (int i = 0; i < tensors.count; i++) {
    wk_tensor *tensor = tensors.at[i];
    bool converts = tensor && tensor != WK_NONE && tensor->dtype == from;
    converted[i] = converts ? wk_assign(wk_tensor_new_like(tensor, to, WK_PRESERVE_FORMAT), tensor) : tensor;
  }
  return (wk_tensors){converted, tensors.count};
}

wk_tensor *wk_run_items(wk_launch launch) {
  wk_dtype given = launch.dtype;
  wk_tensors outputs = launch.outputs;
  launch.routine = WK_EACH_ITEM;
  launch.dtype = loop_dtype(launch.kernel, given);
  if (!(launch.kernel->dtypes & 1U << launch.dtype))
    return wk_fail(WK_TYPE_ERROR, "Tensors of dtype %s are not supported", wk_dtypes[given].name);
  if (outputs.count > WK_FRAME_OUTPUTS || launch.inputs.count > WK_FRAME_INPUTS || launch.ints.count > WK_FRAME_INTS ||
      launch.reals.count > WK_FRAME_REALS)
    return wk_fail(WK_RUNTIME_ERROR, "The launch of %s does not fit a frame", launch.kernel->name);
  if (launch.dtype == given || wk_moves_bits(launch.kernel)) return wk_run(&launch);

  wk_tensor *wide_outputs[WK_FRAME_OUTPUTS], *wide_inputs[WK_FRAME_INPUTS];
  launch.outputs = through(outputs, given, launch.dtype, wide_outputs);
  launch.inputs = through(launch.inputs, given, launch.dtype, wide_inputs);
  if (!wk_run(&launch)) return NULL;
  for (int i = 0; i < outputs.count; i++)
    if (wide_outputs[i] != outputs.at[i] && !wk_assign(outputs.at[i], wide_outputs[i])) return NULL;
  return outputs.at[0];
}

wk_memory_format wk_image_format(const wk_tensor *tensor) {
  if (tensor->contiguous || tensor->ndim < 4 || tensor->ndim > 5 || tensor->strides[1] != 1)
    return WK_CONTIGUOUS_FORMAT;
  int64_t least = tensor->sizes[1];
  for (int d = tensor->ndim - 1; d > 1; least = tensor->strides[d] * tensor->sizes[d], d--)
    if (tensor->strides[d] < least) return WK_CONTIGUOUS_FORMAT;
  return tensor->ndim == 4 ? WK_CHANNELS_LAST : WK_CHANNELS_LAST_3D;
}

wk_tensor *wk_new_image(wk_ints shape, wk_dtype dtype, wk_device device, wk_memory_format format) {
  wk_dims strides;
  if (format == WK_CONTIGUOUS_FORMAT) return wk_tensor_new(shape, dtype, device);
  return wk_format_strides(shape, format, &strides) ? wk_tensor_new_strided(shape, wk_list(&strides), dtype, device)
                                                    : NULL;
}
