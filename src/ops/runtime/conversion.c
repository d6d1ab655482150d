/* Changing a tensor's dtype, device or layout, and making one from plain data. */
#include <math.h>
#include <string.h>

#include "ops/functions.h"
#include "ops/graph.h"
#include "ops/support.h"

WK_FAMILY(conversion, "Conversion and copying")

static wk_tensor *convert(wk_call *call) {
  enum { SELF, DEVICE, DTYPE, FORMAT, NON_BLOCKING };
  const wk_value *arg = call->arg;
  wk_tensor *self = arg[SELF].tensor, *like = self;
  wk_device device = arg[DEVICE].device;
  if (!wk_same_device(device, self->device)) {
    if (self->device.type == WK_META) return wk_fail_no_data();
    if (!(like = wk_tensor_alias(self))) return NULL;
    like->device = device;
  }
  bool non_blocking = arg[NON_BLOCKING].integer;
  wk_tensor *result = non_blocking && self->device.type == WK_CUDA && device.type == WK_CPU
                          ? wk_new(wk_shape(self), (wk_options){arg[DTYPE].dtype, device, true})
                          : wk_tensor_new_like(like, arg[DTYPE].dtype, arg[FORMAT].format);
  return wk_assign_with(result, self, non_blocking);
}

/* The engine brings a gradient to its argument's dtype and device. */
static wk_tensor *pass_gradient(wk_backward *b, int argument) {
  (void)argument;
  return b->grad[0];
}

WK_OPERATOR(convert,
            "Tensor self, device device, dtype dtype, format memory_format=preserve_format, bool non_blocking=false",
            .names = "", .run = convert, .derivative = pass_gradient,
            .doc = "A copy with another device, dtype or layout.")

/* `tail` points at the arguments of TO_TAIL. */
#define TO_TAIL "bool non_blocking=false, bool copy=false, *, format memory_format=preserve_format"
static wk_tensor *to(wk_tensor *self, wk_device device, wk_dtype dtype, const wk_value *tail) {
  enum { NON_BLOCKING, COPY, FORMAT };
  if (!wk_device_resolve(&device)) return NULL;
  if (dtype == self->dtype && wk_same_device(device, self->device) && !tail[COPY].integer &&
      wk_has_format(self, tail[FORMAT].format))
    return self;
  return WK_CALL(convert, self, device, dtype, tail[FORMAT], tail[NON_BLOCKING]);
}

static wk_tensor *to_plainly(wk_tensor *self, wk_device device, wk_dtype dtype, bool non_blocking, wk_value format) {
  return to(self, device, dtype, (wk_value[]){wk_box_bool(non_blocking), wk_box_bool(false), format});
}

#define PRESERVE ((wk_value){WK_FORMAT_VALUE, .format = WK_PRESERVE_FORMAT})

static wk_tensor *to_dtype(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return to(self, self->device, call->arg[1].dtype, &call->arg[2]);
}

WK_OPERATOR(to_dtype, "Tensor self, dtype dtype, " TO_TAIL, .names = "Tensor.to", .run = to_dtype,
            .doc = "The tensor with another dtype, on the same device; itself if nothing changes.")

static wk_tensor *to_device(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return to(self, wk_given(call->arg[1]) ? call->arg[1].device : self->device,
            wk_given(call->arg[2]) ? call->arg[2].dtype : self->dtype, &call->arg[3]);
}

WK_OPERATOR(to, "Tensor self, device device=None, dtype dtype=None, " TO_TAIL, .names = "Tensor.to", .run = to_device,
            .doc = "The tensor on a device and with a dtype; itself if nothing changes.")

static wk_tensor *to_other(wk_call *call) {
  const wk_tensor *other = call->arg[1].tensor;
  return to(call->arg[0].tensor, other->device, other->dtype, &call->arg[2]);
}

WK_OPERATOR(to_other, "Tensor self, Tensor other, " TO_TAIL, .names = "Tensor.to Tensor.type_as", .run = to_other,
            .flags = WK_ANY_DEVICE, .doc = "The tensor with the dtype and device of another.")

static const char *type_name(wk_device_type device, wk_dtype dtype) {
  return wk_text("wick.%s%s%sTensor", device == WK_CPU ? "" : wk_device_type_names[device], device == WK_CPU ? "" : ".",
                 wk_dtypes[dtype].title);
}

static wk_tensor *type_by_dtype(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return to_plainly(self, self->device, call->arg[1].dtype, call->arg[2].integer, PRESERVE);
}

WK_OPERATOR(type_by_dtype, "Tensor self, dtype dtype, bool non_blocking=false", .names = "Tensor.type",
            .run = type_by_dtype, .doc = "The tensor with another dtype, on the same device.")

static wk_tensor *type_by_name(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  for (int type = 0; type < WK_DEVICE_TYPE_COUNT; type++)
    for (wk_dtype dtype = 0; dtype < WK_DTYPE_COUNT; dtype++)
      if (strcmp(call->arg[1].string, type_name(type, dtype)) == 0)
        return to_plainly(self, type == self->device.type ? self->device : (wk_device){(int8_t)type, -1}, dtype,
                          call->arg[2].integer, PRESERVE);
  return wk_fail_parameter("dtype", WK_TYPE_ERROR,
                           "Unknown type \"%.64s\"" WK_HINT "give a dtype, or a name such as \"wick.FloatTensor\"",
                           call->arg[1].string);
}

WK_OPERATOR(type_by_name, "Tensor self, string dtype, bool non_blocking=false", .names = "Tensor.type",
            .run = type_by_name, .doc = "The tensor as a type such as \"wick.cuda.FloatTensor\".")

static wk_tensor *type(wk_call *call) {
  return wk_return(call, type_name(call->arg[0].tensor->device.type, call->arg[0].tensor->dtype));
}

WK_OPERATOR(type, "Tensor self -> string", .names = "Tensor.type", .run = type,
            .doc = "The name of the tensor's type, such as \"wick.FloatTensor\".")

static wk_tensor *cast(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return to_plainly(self, self->device, (wk_dtype)call->op->variant, false, call->arg[1]);
}

#define CAST(method, dtype, name)                                                                                      \
  WK_OPERATOR(to_##name, "Tensor self, format memory_format=preserve_format", .names = "Tensor." method, .run = cast,  \
              .variant = (dtype), .doc = "The tensor as " #name ".")

// clang-format off
CAST("bool", WK_BOOL, booleans)
CAST("byte", WK_UINT8, uint8)
CAST("char", WK_INT8, int8)
CAST("short", WK_INT16, int16)
CAST("int", WK_INT32, int32)
CAST("long", WK_INT64, int64)
CAST("half", WK_FLOAT16, float16)
CAST("bfloat16", WK_BFLOAT16, bfloat16)
CAST("float", WK_FLOAT32, float32)
CAST("double", WK_FLOAT64, float64)
CAST("cfloat", WK_COMPLEX64, complex64)
CAST("cdouble", WK_COMPLEX128, complex128)
// clang-format on

static wk_tensor *cpu(wk_call *call) {
  return to_plainly(call->arg[0].tensor, WK_CPU_DEVICE, call->arg[0].tensor->dtype, false, call->arg[1]);
}

WK_OPERATOR(cpu, "Tensor self, format memory_format=preserve_format", .names = "Tensor.cpu", .run = cpu,
            .doc = "The tensor on the cpu.")

static wk_tensor *cuda(wk_call *call) {
  wk_device device = wk_given(call->arg[1]) ? call->arg[1].device : (wk_device){WK_CUDA, -1};
  if (device.type != WK_CUDA)
    return wk_fail_parameter("device", WK_DEVICE_ERROR, "Expected a CUDA device but got %s" WK_HINT "use :to(device)",
                             wk_device_text(device));
  return to_plainly(call->arg[0].tensor, device, call->arg[0].tensor->dtype, call->arg[2].integer, call->arg[3]);
}

WK_OPERATOR(cuda, "Tensor self, device device=None, bool non_blocking=false, format memory_format=preserve_format",
            .names = "Tensor.cuda", .run = cuda, .doc = "The tensor on a CUDA device, by default the current one.")

static wk_tensor *clone(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_assign(wk_tensor_new_like(self, self->dtype, call->arg[1].format), self);
}

WK_OPERATOR(clone, "Tensor self, *, format memory_format=preserve_format", .run = clone, .derivative = pass_gradient,
            .doc = "A copy of the tensor, through which gradients flow.")

static wk_tensor *store(wk_call *call) { return call->arg[0].tensor; }

WK_OPERATOR(store, "Tensor result", .names = "core.store", .run = store,
            .doc = "The tensor itself, so that with `out` it is stored as any operator's result would be.")

static wk_tensor *contiguous(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_has_format(self, call->arg[1].format) ? self : wk_clone(self, call->arg[1]);
}

WK_OPERATOR(contiguous, "Tensor self, format memory_format=contiguous_format", .names = "Tensor.contiguous",
            .run = contiguous, .doc = "The tensor packed in a memory format; itself if it already is.")

static wk_tensor *detach(wk_call *call) { return wk_tensor_alias(call->arg[0].tensor); }

WK_OPERATOR(detach, "Tensor self", .names = "detach Tensor.data", .run = detach, .flags = WK_CONSTANT,
            .doc = "A view of the same memory that no gradient flows through.")

static wk_tensor *copy(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *source = call->arg[1].tensor;
  while (source && source->ndim > self->ndim && source->sizes[0] == 1) source = wk_squeeze(source, 0);
  if (!wk_assign_with(self, source, call->arg[2].integer)) return NULL;
  return !call->records || wk_record_write(self, source) ? self : NULL;
}

WK_OPERATOR(copy, "Tensor self, Operand src, bool non_blocking=false", .names = "Tensor.copy", .run = copy,
            .flags = WK_INPLACE_ONLY | WK_ANY_DEVICE,
            .doc = "Copies another tensor's values in, broadcasting them and converting their dtype and device.")

static wk_tensor *pinned_copy(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_assign(wk_new(wk_shape(self), (wk_options){self->dtype, self->device, true}), self);
}

WK_OPERATOR(pinned_copy, "Tensor self", .names = "", .run = pinned_copy, .derivative = pass_gradient,
            .doc = "A copy in pinned memory.")

static wk_tensor *pin_memory(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  if (self->device.type != WK_CPU)
    return wk_fail_tensor(self, WK_DEVICE_ERROR,
                          "Expected a cpu tensor but got one on %s" WK_HINT "move it with self:cpu()",
                          wk_device_text(self->device));
  return self->storage->pinned ? self : WK_CALL(pinned_copy, self);
}

WK_OPERATOR(pin_memory, "Tensor self", .names = "Tensor.pin_memory", .run = pin_memory,
            .doc = "The tensor in pinned cpu memory, which a GPU can copy without blocking.")

/* Plain numbers are not wrapped around to fit an integer dtype, as the values of a tensor would be. */
static bool check_range(const wk_tensor *data, wk_dtype dtype) {
  const wk_dtype_traits *traits = &wk_dtypes[dtype];
  if (!wk_is_integral(dtype) || data->dtype == WK_BOOL || data->dtype == dtype) return true;
  for (int64_t i = 0; i < data->numel; i++) {
    double value = data->dtype == WK_INT64 ? (double)((int64_t *)wk_data(data))[i] : ((double *)wk_data(data))[i];
    if (!(trunc(value) >= traits->lowest && value < traits->highest + 1))
      return wk_fail_tensor(data, WK_VALUE_ERROR, "%s does not fit dtype %s" WK_HINT "choose a wider dtype",
                            wk_number_text(value), traits->name);
  }
  return true;
}

static wk_tensor *from_data(wk_tensor *data, wk_options options) {
  if (data->is_number && !check_range(data, options.dtype)) return NULL;
  return wk_assign(wk_new(wk_shape(data), options), data);
}

static wk_options natural_options(const wk_tensor *data) {
  if (!data->is_number) return wk_options_of(data);
  return wk_default_options(data->dtype == WK_BOOL ? WK_BOOL : wk_default_dtype());
}

static wk_tensor *tensor(wk_call *call) {
  return from_data(call->arg[0].tensor, wk_merge_options(natural_options(call->arg[0].tensor), &call->arg[1]));
}

WK_OPERATOR(tensor, "Data data, *, " WK_OPTIONS, .run = tensor, .flags = WK_CONSTANT,
            .doc = "A tensor with a copy of nested arrays of numbers (float32 by default) or booleans.")

static wk_tensor *new_tensor(wk_call *call) {
  return from_data(call->arg[1].tensor, wk_merge_options(wk_options_of(call->arg[0].tensor), &call->arg[2]));
}

WK_OPERATOR(new_tensor, "Tensor self, Data data, *, " WK_OPTIONS, .names = "Tensor.new_tensor", .run = new_tensor,
            .flags = WK_CONSTANT | WK_ANY_DEVICE,
            .doc = "As wick.tensor, with this tensor's dtype and device by default.")

static wk_tensor *as_tensor(wk_call *call) {
  wk_tensor *data = call->arg[0].tensor;
  wk_value given[] = {call->arg[1], call->arg[2], WK_DEFAULT, WK_DEFAULT};
  wk_options options = wk_merge_options(natural_options(data), given);
  return data->is_number ? from_data(data, options) : to_plainly(data, options.device, options.dtype, false, PRESERVE);
}

WK_OPERATOR(as_tensor, "Data data, dtype dtype=None, device device=None", .names = "as_tensor asarray",
            .run = as_tensor, .doc = "As wick.tensor, but a tensor that already fits is returned as it is.")
