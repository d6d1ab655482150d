/* Work on the gradients of a list of parameters. None reads a value on the host, so all can be compiled. */
#include "ops/graph.h"
#include "ops/pointwise.h"

WK_FAMILY(gradients, "Clearing and clipping gradients")

enum { ON_GRADIENTS = WK_CONSTANT | WK_ANY_DEVICE };

/* Those that there are. The count is -1 after a failure. */
static wk_tensors gradients_of(wk_tensors parameters) {
  wk_tensor **grads = wk_scratch((size_t)parameters.count, sizeof(wk_tensor *));
  int count = 0;
  for (int i = 0; grads && i < parameters.count; i++) {
    if (!(grads[count] = wk_grad_of(parameters.at[i]))) return (wk_tensors){NULL, -1};
    count += grads[count] != WK_NONE;
  }
  return (wk_tensors){grads, grads ? count : -1};
}

static wk_tensor *zero_grad(wk_call *call) {
  wk_tensors parameters = call->arg[0].tensors;
  for (int i = 0; i < parameters.count; i++) {
    wk_tensor *grad = call->arg[1].integer ? WK_NONE : wk_grad_of(parameters.at[i]);
    if (grad && wk_requires_grad(grad)) grad = wk_detach(grad);
    if (!wk_set_grad(parameters.at[i], grad == WK_NONE ? grad : wk_zero_(grad))) return NULL;
  }
  return WK_NONE;
}
WK_OPERATOR(zero_grad, "Tensors parameters, bool set_to_none=true", .names = "core.zero_grad", .run = zero_grad,
            .flags = ON_GRADIENTS, .doc = "Drops or zeroes the parameters' gradients.")

static wk_tensor *total_norm(wk_tensors tensors, double order, bool must_be_finite) {
  if (tensors.count == 0) return wk_new_zeroed(WK_NO_INTS, wk_default_dtype(), WK_CPU_DEVICE);
  wk_tensor **norms = tensors.count > 0 ? wk_scratch((size_t)tensors.count, sizeof(wk_tensor *)) : NULL;
  if (!norms) return NULL;
  for (int i = 0; i < tensors.count; i++) {
    wk_scope scope = wk_scope_open();
    /* The norm of halves that are all finite may itself be too large for one. */
    wk_tensor *norm = WK_CALL(vector_norm, wk_widened(tensors.at[i]), order);
    if (!(norms[i] = wk_scope_close(scope, wk_on_device(norm, tensors.at[0]->device)))) return NULL;
  }
  wk_tensor *total = WK_CALL(vector_norm, wk_stack(((wk_tensors){norms, tensors.count})), order);
  bool ok = !must_be_finite || wk_require_all(WK_CALL(isfinite, total), WK_RUNTIME_ERROR,
                                              "The total norm is not finite" WK_HINT
                                              "lower the learning rate, or leave out error_if_nonfinite");
  return ok ? total : NULL;
}

WK_MAP(shrink_to_norm, FLOAT, y + b <= a ? x : x * (a / (y + b)))

static bool scale_down(wk_tensors grads, double max_norm, wk_tensor *total) {
  for (int i = 0; total && i < grads.count; i++) {
    wk_tensor *grad = wk_is_complex(grads.at[i]->dtype) ? WK_CALL(view_as_real, grads.at[i]) : grads.at[i];
    if (!grad ||
        !WK_RUN(.routine = WK_MAP_ELEMENTS, .kernel = &shrink_to_norm_kernel, .dtype = wk_dtypes[grad->dtype].compute,
                .outputs = WK_TENSORS(grad), .inputs = WK_TENSORS(grad, wk_on_device(total, grad->device)),
                .reals = WK_REALS(max_norm, 1e-6)))
      return false;
  }
  return total && grads.count >= 0;
}

static bool check_limit(const char *parameter, double limit) {
  return limit >= 0 || wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a limit of 0 or more");
}

static wk_tensor *clip_grad_norm(wk_call *call) {
  if (!check_limit("max_norm", call->arg[1].real)) return NULL;
  wk_tensors grads = gradients_of(call->arg[0].tensors);
  wk_tensor *total = total_norm(grads, call->arg[2].real, call->arg[3].integer);
  return scale_down(grads, call->arg[1].real, total) ? total : NULL;
}
WK_OPERATOR(clip_grad_norm,
            "Tensors1 parameters, float max_norm, float norm_type=2, bool error_if_nonfinite=false, bool foreach=None",
            .names = "nn.utils.clip_grad_norm_", .run = clip_grad_norm, .flags = ON_GRADIENTS,
            .doc = "Scales the gradients so that their joint norm is at most `max_norm`. Gives the norm that they had.")

static wk_tensor *get_total_norm(wk_call *call) {
  return total_norm(call->arg[0].tensors, call->arg[1].real, call->arg[2].integer);
}
WK_OPERATOR(get_total_norm, "Tensors1 tensors, float norm_type=2, bool error_if_nonfinite=false, bool foreach=None",
            .names = "nn.utils.get_total_norm", .run = get_total_norm, .flags = ON_GRADIENTS,
            .doc = "The norm of the tensors' elements, taken as one vector.")

static wk_tensor *clip_grad_value(wk_call *call) {
  double limit = call->arg[1].real;
  wk_tensors grads = gradients_of(call->arg[0].tensors);
  bool ok = grads.count >= 0 && check_limit("clip_value", limit);
  for (int i = 0; ok && i < grads.count; i++) ok = wk_check_floating(grads.at[i]);
  for (int i = 0; ok && i < grads.count; i++) ok = WK_CALL_INPLACE(clamp, grads.at[i], -limit, limit);
  return ok ? WK_NONE : NULL;
}
WK_OPERATOR(clip_grad_value, "Tensors1 parameters, float clip_value, bool foreach=None",
            .names = "nn.utils.clip_grad_value_", .run = clip_grad_value, .flags = ON_GRADIENTS,
            .doc = "Clamps each element of the gradients to within `clip_value` of zero.")

static wk_tensor *parameters_to_vector(wk_call *call) {
  wk_tensors parameters = call->arg[0].tensors;
  wk_tensor **rows = wk_scratch((size_t)parameters.count, sizeof(wk_tensor *));
  for (int i = 0; rows && i < parameters.count; i++)
    if (!(rows[i] = wk_reshape(parameters.at[i], WK_INTS(parameters.at[i]->numel)))) return NULL;
  return rows ? wk_cat(((wk_tensors){rows, parameters.count})) : NULL;
}
WK_OPERATOR(parameters_to_vector, "Tensors1 parameters", .names = "nn.utils.parameters_to_vector",
            .run = parameters_to_vector, .doc = "The parameters' elements, one after another.")

static wk_tensor *vector_to_parameters(wk_call *call) {
  wk_tensor *vec = call->arg[0].tensor;
  wk_tensors parameters = call->arg[1].tensors;
  int64_t at = 0;
  bool overlaps = false;
  for (int i = 0; i < parameters.count; at += parameters.at[i++]->numel) {
    if (wk_overlaps_itself(parameters.at[i]))
      return wk_fail_tensor(parameters.at[i], WK_RUNTIME_ERROR, "Cannot write to a tensor whose elements share memory");
    overlaps |= wk_may_overlap(vec, parameters.at[i]);
  }
  if (!wk_check_shape(vec, WK_INTS(at))) return NULL;
  if (overlaps) vec = wk_clone(vec);
  at = 0;
  for (int i = 0; i < parameters.count; at += parameters.at[i++]->numel) {
    wk_tensor *parameter = parameters.at[i];
    if (!wk_assign(parameter, wk_reshape(wk_narrow(vec, 0, at, parameter->numel), wk_shape(parameter)))) return NULL;
  }
  return WK_NONE;
}
WK_OPERATOR(vector_to_parameters, "Tensor vec, Tensors1 parameters", .names = "nn.utils.vector_to_parameters",
            .run = vector_to_parameters, .flags = WK_CONSTANT,
            .doc = "Copies a vector from parameters_to_vector back into the parameters.")
