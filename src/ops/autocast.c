/* Applies an operator's wk_autocast_rule. Only a user's call comes here, so operators can rely on those they call. */
#include "ops/signature.h"
#include "ops/support.h"

/* Numbers, and 0-dim cpu tensors beside a GPU's, take the dtype of the other operands as they are. */
static bool is_eligible(const wk_tensor *tensor) {
  return wk_dtypes[tensor->dtype].category == WK_FLOATING && tensor->dtype != WK_FLOAT64 && !tensor->is_number &&
         wk_this_thread.modes.autocast.dtype[tensor->device.type];
}

static bool has_mixed_dtypes(const wk_signature *signature, const wk_call *call) {
  unsigned dtypes = 0;
  WK_EACH_BIT (i, signature->tensors) {
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    for (int k = 0; k < tensors.count; k++)
      if (is_eligible(tensors.at[k])) dtypes |= 1U << tensors.at[k]->dtype;
  }
  return dtypes & (dtypes - 1);
}

static wk_tensor *cast_by(wk_autocast_rule rule, wk_tensor *tensor) {
  wk_device_type type = (uint8_t)tensor->device.type;
  if (!is_eligible(tensor) || (rule == WK_FULL_ON_CPU && type != WK_CPU) ||
      (rule == WK_FULL_ON_CUDA && type != WK_CUDA))
    return tensor;
  return wk_cast(tensor, rule == WK_LOWERED ? (wk_dtype)wk_this_thread.modes.autocast.dtype[type] : WK_FLOAT32);
}

bool wk_autocast_arguments(const wk_signature *signature, wk_call *call) {
  wk_autocast_rule rule = call->op->autocast;
  if (rule == WK_WIDEST && !has_mixed_dtypes(signature, call)) return true;
  WK_EACH_BIT (i, signature->tensors) {
    wk_value *argument = &call->arg[i];
    wk_tensors tensors = wk_tensors_in(argument);
    wk_tensor **cast = wk_scratch((size_t)tensors.count, sizeof(wk_tensor *));
    if (!cast) return false;
    for (int k = 0; k < tensors.count; k++)
      if (!(cast[k] = cast_by(rule, tensors.at[k]))) return false;
    if (argument->type == WK_TENSORS_VALUE) argument->tensors.at = cast;
    if (argument->type == WK_TENSOR_VALUE && tensors.count) argument->tensor = cast[0];
  }
  return true;
}
