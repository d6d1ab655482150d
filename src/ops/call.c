/* The one path of every call: bind the arguments, run, record, and store the results where they were asked for. */
#include <string.h>

#include "ops/functions.h"
#include "ops/graph.h"
#include "ops/signature.h"
#include "ops/support.h"
#include "ops/watch.h"

wk_tensor *wk_return_values(wk_call *call, wk_values values) {
  call->results = values.count;
  for (int i = 0; i < values.count; i++) {
    call->result[i] = values.at[i];
    wk_tensors tensors = wk_tensors_in(&values.at[i]);
    for (int k = 0; k < tensors.count; k++)
      if (!tensors.at[k]) return NULL;
  }
  return WK_NONE;
}

/* -1 if the tensor is in none. */
static int argument_holding(const wk_signature *signature, const wk_call *call, const void *tensor) {
  WK_EACH_BIT (i, signature->tensors) {
    wk_tensors tensors = wk_tensors_in(&call->arg[i]);
    for (int k = 0; k < tensors.count; k++)
      if (tensors.at[k] == tensor) return i;
  }
  return -1;
}

/* Restates the blame for an error, which may come from an operator that this one called, in this call's terms. */
static bool blame(const wk_signature *signature, const wk_call *call) {
  wk_error *error = wk_last_error();
  int at = error->culprit && call ? argument_holding(signature, call, error->culprit)
           : error->parameter     ? wk_parameter_named(signature, error->parameter)
                                  : -1;
  error->position = at + 1;
  if (at >= 0) error->parameter = signature->parameters[at].name;
  return false;
}

static bool run(wk_call *call) {
  call->results = -1;
  wk_tensor *result = call->op->run(call);
  if (call->results >= 0) return result;
  call->results = 1;
  call->result[0] = wk_box_tensor(result);
  return result;
}

static bool run_unrecorded(wk_call *call) {
  bool was_enabled = wk_set_grad_enabled(false), ok = run(call);
  wk_set_grad_enabled(was_enabled);
  return ok;
}

/* Recording gives the results a history, so they must not be tensors that the caller already has. */
static bool record(const wk_signature *signature, wk_call *call) {
  for (int i = 0; i < call->results; i++) {
    wk_value *result = &call->result[i];
    if (result->type != WK_TENSOR_VALUE || argument_holding(signature, call, result->tensor) < 0) continue;
    result->tensor = call->op->flags & WK_VIEW ? wk_tensor_alias(result->tensor) : wk_clone(wk_detach(result->tensor));
    if (!result->tensor) return false;
  }
  return wk_record(call);
}

static bool compute(const wk_signature *signature, wk_call *call) {
  const wk_operator *op = call->op;
  bool hides_gradients = op->flags & WK_CONSTANT || (op->derivative && call->records);
  if (!(hides_gradients ? run_unrecorded(call) : run(call))) return false;
  if (op->derivative && call->records && !record(signature, call)) return false;
  if ((op->flags & (WK_VIEW | WK_CONSTANT)) == WK_VIEW && call->result[0].type == WK_TENSOR_VALUE)
    wk_record_view(call->result[0].tensor, call->arg[0].tensor);
  return true;
}

static bool check_target(const wk_tensor *target, bool recorded) {
  if (wk_overlaps_itself(target))
    return wk_fail_tensor(target, WK_RUNTIME_ERROR,
                          "Cannot write to a tensor whose elements share memory" WK_HINT
                          "it comes from expand or a broadcast; clone it first");
  return !recorded || wk_check_recordable_write(target);
}

static bool check_fits(const wk_tensor *target, const wk_tensor *result, bool is_out) {
  if (target == result) return true;
  if (!(is_out && target->numel == 0) && !wk_ints_equal(wk_shape(target), wk_shape(result)))
    return wk_fail_tensor(
        target, WK_SHAPE_ERROR, "A result of shape %s cannot be stored in a tensor of shape %s" WK_HINT "%s",
        wk_shape_text(result), wk_shape_text(target),
        is_out ? "give 'out' the result's shape, or no elements" : "use the form without the underscore");
  if (wk_dtypes[result->dtype].category > wk_dtypes[target->dtype].category)
    return wk_fail_tensor(target, WK_TYPE_ERROR,
                          "A result of dtype %s cannot be stored in a tensor of dtype %s" WK_HINT
                          "convert the tensor first, with :to(wick.%s)",
                          wk_dtypes[result->dtype].name, wk_dtypes[target->dtype].name, wk_dtypes[result->dtype].name);
  return (result->ndim == 0 && result->device.type == WK_CPU && is_out) || wk_check_device(target, result->device);
}

static bool store(wk_tensor *target, wk_tensor *result, bool recorded) {
  if (target == result) return true;
  if (!wk_ints_equal(wk_shape(target), wk_shape(result))) {
    wk_tensor *resized = wk_tensor_new(wk_shape(result), target->dtype, target->device);
    if (!resized) return false;
    wk_tensor_rebind(target, resized);
  }
  return wk_assign(target, result) && (!recorded || wk_record_write(target, result));
}

/* A derivative may need what a recorded call is about to overwrite, so the call gets a copy of that. */
static bool protect_arguments(const wk_signature *signature, wk_call *call, const wk_tensor *target) {
  unsigned saved = call->op->derivative ? 0 : call->op->flags & (WK_INPLACE_ONLY | WK_VIEW) ? 0 : ~0U;
  WK_EACH_BIT (i, signature->tensors) saved |= signature->parameters[i].saves;
  WK_EACH_BIT (i, signature->tensors & saved) {
    wk_value *argument = &call->arg[i];
    if (argument->type != WK_TENSOR_VALUE || argument->tensor->storage != target->storage) continue;
    wk_tensor *copy = wk_clone(argument->tensor);
    if (!copy) return false;
    argument->tensor = copy;
  }
  return true;
}

/* The in-place form of a view changes its argument's geometry, and no values. */
static bool become_view(const wk_signature *signature, wk_call *call, wk_tensor *target) {
  if ((call->records && !wk_check_recordable_write(target)) || !compute(signature, call)) return false;
  wk_tensor *view = call->result[0].tensor;
  if (view == target) return true;
  wk_tensor_rebind(target, view);
  if (call->records) wk_take_history(target, view);
  call->result[0].tensor = target;
  return true;
}

__attribute__((noinline)) static bool compute_into(const wk_signature *signature, wk_call *call, wk_values targets,
                                                   bool is_out) {
  bool recorded = call->records;
  for (int i = 0; i < targets.count; i++) recorded |= wk_grad_enabled() && wk_requires_grad(targets.at[i].tensor);
  for (int i = 0; i < targets.count; i++) {
    if (!check_target(targets.at[i].tensor, recorded)) return false;
    if (call->records && !protect_arguments(signature, call, targets.at[i].tensor)) return false;
  }
  if (!recorded && targets.count == 1) call->destination = targets.at[0].tensor;
  if (!compute(signature, call)) return false;

  bool fits = call->results == targets.count;
  for (int i = 0; fits && i < call->results; i++)
    fits = call->result[i].type == WK_TENSOR_VALUE && call->result[i].tensor != WK_NONE;
  if (!fits) return wk_fail(WK_TYPE_ERROR, "Expected 'out' to have a tensor for each result");
  for (int i = 0; i < targets.count; i++)
    if (!check_fits(targets.at[i].tensor, call->result[i].tensor, is_out)) return false;
  for (int i = 0; i < targets.count; i++) {
    wk_tensor *target = targets.at[i].tensor, *result = call->result[i].tensor;
    bool overwritten = result == target && recorded && call->op->flags & WK_CONSTANT;
    if (overwritten ? !wk_record_write(target, wk_detach(target)) : !store(target, result, recorded)) return false;
    call->result[i] = targets.at[i];
  }
  return true;
}

static bool is_autocast(const wk_binding *binding, const wk_call *call) {
  if (!call->op->autocast || !binding->from_user) return false;
  const uint8_t *dtype = wk_this_thread.modes.autocast.dtype;
  return dtype[WK_CPU] | dtype[WK_META] | dtype[WK_CUDA];
}

static bool execute(wk_binding *binding, wk_call *call, bool inplace) {
  const wk_signature *signature = binding->signature;
  inplace |= signature->inplace_at >= 0 && call->arg[signature->inplace_at].integer;
  if (inplace && call->arg[0].type != WK_TENSOR_VALUE) {
    return wk_fail_parameter(signature->parameters[0].name, WK_TYPE_ERROR,
                             "Expected a tensor to write to but got %s" WK_HINT
                             "call a method with a colon, as x:f_(...)",
                             wk_describe(call->arg[0]));
  }
  if (!wk_bind_finish(binding, call)) return false;
  call->destination = NULL;

  wk_value self = call->arg[0], *out = &binding->out;
  bool ok;
  if (inplace && wk_given(*out)) return wk_fail(WK_TYPE_ERROR, "An in-place call takes no 'out'");
  if (inplace && call->op->flags & WK_VIEW)
    ok = become_view(signature, call, self.tensor);
  else if (inplace)
    ok = compute_into(signature, call, (wk_values){&self, 1}, false);
  else if (wk_given(*out))
    ok = compute_into(signature, call, out->type == WK_LIST_VALUE ? out->list : (wk_values){out, 1}, true);
  else
    ok = (!is_autocast(binding, call) || wk_autocast_arguments(signature, call)) && compute(signature, call);
  if (inplace) call->arg[0] = self;

  bool wants_grad = signature->requires_grad_at >= 0 && call->arg[signature->requires_grad_at].integer;
  return ok && (!wants_grad || wk_set_requires_grad(call->result[0].tensor, true));
}

/* Frees a call's temporaries. Results that are lists may point into any of them, so those wait for the outer scope. */
static bool close_scope(wk_scope scope, const wk_call *call, bool ok) {
  void *keep[WK_MAX_RESULTS];
  int count = 0;
  for (int i = 0; ok && i < call->results; i++) {
    if (call->result[i].type >= WK_INTS_VALUE) return true;
    if (call->result[i].type == WK_TENSOR_VALUE) keep[count++] = call->result[i].tensor;
  }
  wk_scope_close_keeping(scope, keep, count);
  return ok;
}

/* Tries each overload. If none fits, the misfit that got furthest is kept in `best` unless that is further still. */
static bool choose(const wk_function *function, const wk_request *request, wk_binding *binding, wk_call *call,
                   wk_binding *best) {
  for (int i = 0; i < function->count; i++) {
    call->op = function->overloads[i];
    binding->signature = wk_signature_of(call->op);
    if (!binding->signature) binding->misfit.reason = WK_FAILED;
    if (binding->signature && wk_bind(binding, request, call)) return true;
    bool failed = binding->misfit.reason == WK_FAILED;
    if (failed) binding->misfit.progress = 4 * WK_MAX_PARAMETERS;
    if (!best->signature || binding->misfit.progress > best->misfit.progress) {
      best->signature = binding->signature;
      best->misfit = binding->misfit;
    }
  }
  return false;
}

static bool ends_with_empty_list(const wk_request *request) {
  const wk_values *arguments = &request->arguments;
  return !request->keyword_count && arguments->count && arguments->at[arguments->count - 1].type == WK_LIST_VALUE &&
         arguments->at[arguments->count - 1].list.count == 0;
}

__attribute__((noinline)) static bool resolve(const wk_function *function, const wk_request *request,
                                              wk_binding *binding, wk_call *call) {
  wk_binding best;
  best.signature = NULL;
  wk_request shorter = *request;
  shorter.arguments.count -= ends_with_empty_list(request);
  for (int pass = 0; pass < 2; pass++) {
    binding->lenient = pass;
    if (choose(function, request, binding, call, &best)) return true;
    if (shorter.arguments.count < request->arguments.count && choose(function, &shorter, binding, call, &best))
      return true;
  }
  if (!best.signature) return false;
  wk_explain_misfit(best.signature, &best.misfit, request);
  return blame(best.signature, NULL);
}

static bool dispatch(const wk_function *function, const wk_request *request, wk_call *call) {
  wk_binding binding;
  binding.from_user = true;
  binding.from_one = !request->counts_from_zero;
  binding.lenient = false;
  call->op = function->overloads[0];
  if (call->op->plain_operands && !request->keyword_count && !function->inplace &&
      wk_is_plain_map(call->op, request->arguments)) {
    call->results = 1;
    call->result[0] = wk_box_tensor(wk_run_plain_map(call->op, request->arguments));
    return call->result[0].tensor;
  }
  binding.signature = wk_signature_of(call->op);
  bool first_fits = binding.signature && wk_bind(&binding, request, call);
  return (first_fits || resolve(function, request, &binding, call)) &&
         (execute(&binding, call, function->inplace) || blame(binding.signature, call));
}

/* An internal function cannot be stopped, as it may be putting something back after an error. */
__attribute__((noinline)) static bool dispatch_watched(const wk_function *function, const wk_request *request,
                                                       wk_call *call) {
  wk_span span;
  bool is_internal = strncmp(function->path, "core.", strlen("core.")) == 0;
  return wk_span_open(&span, function->name, "", !is_internal) &&
         wk_span_close(&span, dispatch(function, request, call));
}

bool wk_dispatch(const wk_function *function, const wk_request *request, wk_call *call) {
  return wk_is_watched() ? dispatch_watched(function, request, call) : dispatch(function, request, call);
}

static bool invoke(const wk_operator *op, wk_values arguments, bool inplace, wk_call *call) {
  for (int i = 0; i < arguments.count; i++)
    if (arguments.at[i].type == WK_TENSOR_VALUE && !arguments.at[i].tensor) return false;
  wk_binding binding;
  binding.signature = wk_signature_of(op);
  binding.from_user = binding.from_one = binding.lenient = false;
  if (!binding.signature) return false;
  call->op = op;
  wk_request request = {.arguments = arguments};
  wk_scope scope = wk_scope_open();
  if (wk_bind(&binding, &request, call))
    return close_scope(scope, call, execute(&binding, call, inplace) || blame(binding.signature, call));
  wk_explain_misfit(binding.signature, &binding.misfit, &request);
  if (binding.misfit.reason != WK_FAILED)
    wk_fail(WK_TYPE_ERROR, "%s for parameter %d of %s", wk_last_error()->message, binding.misfit.parameter + 1, op->id);
  return close_scope(scope, call, false);
}

wk_tensor *wk_invoke(const wk_operator *op, wk_values arguments) {
  wk_call call;
  return invoke(op, arguments, false, &call) ? call.result[0].tensor : NULL;
}

wk_tensor *wk_invoke_inplace(const wk_operator *op, wk_values arguments) {
  wk_call call;
  return invoke(op, arguments, true, &call) ? call.result[0].tensor : NULL;
}

wk_results wk_invoke_all(const wk_operator *op, wk_values arguments) {
  wk_call call;
  wk_results results = {.ok = invoke(op, arguments, false, &call)};
  for (int i = 0; results.ok && i < call.results; i++) results.at[i] = call.result[i];
  return results;
}

wk_tensor *wk_invoke_again(const wk_backward *b, wk_tensor *first) {
  wk_value arguments[WK_MAX_PARAMETERS];
  int count = wk_signature_of(b->op)->count;
  memcpy(arguments, b->arg, (size_t)count * sizeof *arguments);
  arguments[0] = wk_box_tensor(first);
  return wk_invoke(b->op, (wk_values){arguments, count});
}
