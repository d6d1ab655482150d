#include "ops/pointwise.h"

#include "ops/graph.h"
#include "ops/signature.h"

static bool has_loop(const wk_kernel *kernel, wk_dtype dtype) { return kernel && kernel->dtypes & 1U << dtype; }

/* A destination is written as the inputs are read, so it may be one of them exactly but must not overlap in part. */
static inline bool suits(const wk_tensor *destination, wk_ints shape, wk_dtype dtype, wk_device device,
                         wk_tensors operands) {
  if (!destination || destination->dtype != dtype || !wk_same_device(destination->device, device) ||
      !wk_ints_equal(wk_shape(destination), shape))
    return false;
  for (int i = 0; i < operands.count; i++)
    if (!wk_same_view(destination, operands.at[i]) && wk_may_overlap(destination, operands.at[i])) return false;
  return true;
}

/* The result is laid out like the first operand that has its whole shape, which keeps channels_last through a model. */
static wk_tensor *new_result(wk_tensors operands, wk_dtype dtype, wk_tensor *destination) {
  const wk_tensor *model = operands.at[0];
  wk_device device = model->device;
  wk_ints shape = wk_shape(model);
  wk_dims wide;
  for (int i = 1; i < operands.count; i++) {
    const wk_tensor *operand = operands.at[i];
    if (device.type == WK_CPU) device = operand->device;
    if (operand->ndim == 0 || wk_ints_equal(wk_shape(operand), shape)) continue;
    if (shape.at != wide.at) wide = wk_dims_of(shape);
    if (!wk_broadcast_into(&wide, wk_shape(operand), operand)) return NULL;
    shape = wk_list(&wide);
    if (!wk_ints_equal(wk_shape(model), shape)) model = operand;
  }
  if (suits(destination, shape, dtype, device, operands)) return destination;
  if (!model->contiguous && wk_same_device(model->device, device) && wk_ints_equal(wk_shape(model), shape))
    return wk_tensor_new_like(model, dtype, WK_PRESERVE_FORMAT);
  return wk_tensor_new(shape, dtype, device);
}

static bool all_present(wk_tensors operands) {
  for (int i = 0; i < operands.count; i++)
    if (!operands.at[i]) return false;
  return true;
}

wk_tensor *wk_map(const wk_kernel *kernel, wk_dtype operand_dtype, wk_dtype result_dtype, wk_tensors operands,
                  wk_reals constants, wk_tensor *destination) {
  if (!all_present(operands)) return NULL;
  wk_dtype compute = wk_dtypes[operand_dtype].compute;
  if (!has_loop(kernel, compute) && compute != WK_COMPLEX128) compute = WK_FLOAT64;
  if (!has_loop(kernel, compute))
    return wk_fail(WK_TYPE_ERROR, "Tensors of dtype %s are not supported", wk_dtypes[operand_dtype].name);
  return WK_RUN(.routine = WK_MAP_ELEMENTS, .kernel = kernel, .dtype = compute,
                .outputs = WK_TENSORS(new_result(operands, result_dtype, destination)), .inputs = operands,
                .reals = constants);
}

/* NULL, with no error, if the operator has none for this dtype. */
static const wk_kernel *kernel_for(const wk_operator *rule, wk_dtype dtype) {
  if (wk_is_complex(dtype))
    return rule->complex ? rule->complex : has_loop(rule->map, WK_COMPLEX128) ? rule->map : NULL;
  if (wk_is_floating(dtype)) return has_loop(rule->map, WK_FLOAT64) ? rule->map : NULL;
  return rule->integer ? rule->integer : has_loop(rule->map, WK_INT64) ? rule->map : NULL;
}

static void *refuse(wk_tensors operands, wk_dtype dtype, const char *hint) {
  const wk_tensor *culprit = operands.at[0];
  for (int i = operands.count - 1; i >= 0; i--)
    if (wk_dtypes[operands.at[i]->dtype].category == wk_dtypes[dtype].category) culprit = operands.at[i];
  return wk_fail_tensor(culprit, WK_TYPE_ERROR, "Tensors of dtype %s are not supported" WK_HINT "%s",
                        wk_dtypes[dtype].name, hint);
}

static bool check_comparable(wk_tensors operands) {
  const wk_tensor *self = operands.at[0], *other = operands.at[operands.count > 1];
  return !self->ndim || !other->ndim || !wk_is_floating(self->dtype) || !wk_is_floating(other->dtype) ||
         wk_check_dtype(other, self->dtype);
}

/* A comparison with a plain number uses the number's true value, in float64 if nothing narrower holds both sides.
   But a fraction beside a floating tensor is rounded as the elements were, so that 0.1 equals the 0.1 stored there. */
static wk_dtype comparison_dtype(wk_tensor **operands, int count, wk_dtype dtype) {
  for (int i = 0; i < count && count == 2; i++) {
    wk_tensor *number = operands[i];
    if (!number->is_number || !wk_is_floating(dtype) || dtype == WK_FLOAT64 || number->dtype == WK_BOOL) continue;
    double value = wk_number_value(number);
    bool is_fraction =
        value != trunc(value) && fabs(value) >= wk_dtypes[dtype].tiny && fabs(value) <= wk_dtypes[dtype].highest;
    if (!wk_is_floating(operands[1 - i]->dtype) || (!is_fraction && (double)(float)value != value)) return WK_FLOAT64;
    if (is_fraction && wk_is_half(dtype)) operands[i] = wk_cast(number, dtype);
  }
  return dtype;
}

wk_tensor *wk_pointwise(const wk_operator *rule, wk_tensors operands, wk_reals constants, wk_tensor *destination) {
  if (!all_present(operands)) return NULL;
  /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every pointwise signature has a tensor. */
  wk_dtype dtype = operands.at[0]->dtype;
  if (operands.at[0]->is_number || operands.count > 2 || (operands.count == 2 && (operands.at[1]->dtype != dtype)))
    dtype = wk_result_type(operands);
  const wk_kernel *kernel = kernel_for(rule, dtype);
  if (!wk_is_inexact(dtype) && rule->flags & WK_FLOATING_ONLY)
    return refuse(operands, dtype, "convert it with " WK_CULPRIT ":float()");
  if (!wk_is_inexact(dtype) && !kernel) kernel = kernel_for(rule, dtype = wk_default_dtype());
  if (!kernel)
    return refuse(operands, dtype,
                  wk_is_complex(dtype) ? "it takes real numbers" : "it takes integers; convert it with :long()");
  if (dtype == WK_BOOL && rule->flags & WK_NO_BOOL)
    return refuse(operands, dtype, "use logical_not, logical_xor and the like on masks, or convert them with :int()");

  wk_dtype result = rule->flags & WK_REAL_RESULT ? wk_real_dtype(dtype) : dtype;
  if (kernel->yields_bool || rule->flags & WK_COMPARES || (rule->map && rule->map->yields_bool)) result = WK_BOOL;
  if (!(rule->flags & WK_COMPARES)) return wk_map(kernel, dtype, result, operands, constants, destination);
  if (!check_comparable(operands)) return NULL;
  wk_tensor *compared[WK_MAP_INPUTS];
  for (int i = 0; i < operands.count; i++) compared[i] = operands.at[i];
  dtype = comparison_dtype(compared, operands.count, dtype);
  return wk_map(kernel, dtype, result, (wk_tensors){compared, operands.count}, constants, destination);
}

wk_tensor *wk_run_pointwise(wk_call *call) {
  const wk_signature *signature = wk_signature_of(call->op);
  wk_tensor *operands[WK_MAX_PARAMETERS];
  double constants[WK_MAX_PARAMETERS];
  int operand_count = 0, constant_count = 0;
  for (int i = 0; i < signature->count; i++) {
    if (call->arg[i].type == WK_TENSOR_VALUE) operands[operand_count++] = call->arg[i].tensor;
    if (signature->parameters[i].type == WK_TAKES_FLOAT) constants[constant_count++] = call->arg[i].real;
  }
  return wk_pointwise(call->op, (wk_tensors){operands, operand_count}, (wk_reals){constants, constant_count},
                      call->destination);
}

bool wk_is_plain_map(const wk_operator *op, wk_values arguments) {
  if (arguments.count != op->plain_operands) return false;
  const wk_tensor *first = arguments.at[0].tensor;
  for (int i = 0; i < arguments.count; i++) {
    const wk_tensor *operand = arguments.at[i].tensor;
    if (arguments.at[i].type != WK_TENSOR_VALUE || !operand->contiguous || operand->dtype != WK_FLOAT32 ||
        (wk_requires_grad(operand) && wk_grad_enabled()) ||
        (i && !(wk_same_device(operand->device, first->device) && wk_ints_equal(wk_shape(operand), wk_shape(first)))))
      return false;
  }
  return true;
}

wk_tensor *wk_run_plain_map(const wk_operator *op, wk_values arguments) {
  wk_tensor *operands[] = {arguments.at[0].tensor, arguments.at[arguments.count - 1].tensor};
  return WK_RUN(.routine = WK_MAP_ELEMENTS, .kernel = op->map, .dtype = WK_FLOAT32,
                .outputs = WK_TENSORS(wk_tensor_new_like(operands[0], WK_FLOAT32, WK_PRESERVE_FORMAT)),
                .inputs = {operands, arguments.count});
}
