/* The calls that start a backward pass, or say what it should reach. */
#include "autograd/engine.h"
#include "ops/signature.h"

WK_FAMILY(autograd, "Gradients")

/* `modes` points at the arguments retain_graph and create_graph. */
static wk_backward_request request_for(const wk_value *roots, const wk_value *gradients, const wk_value *inputs,
                                       const wk_value *modes) {
  return (wk_backward_request){.roots = wk_tensors_in(roots),
                               .gradients = wk_tensors_in(gradients),
                               .inputs = wk_tensors_in(inputs),
                               .retain_graph = modes[wk_given(modes[0]) ? 0 : 1].integer,
                               .create_graph = modes[1].integer};
}

typedef struct held {
  wk_object object;
  int count;
  wk_tensor *tensors[];
} held;

static void release_held(void *object) {
  const held *inputs = object;
  for (int i = 0; i < inputs->count; i++) wk_release(inputs->tensors[i]);
}

/* The inputs are read after hooks have run, which may free them. So the scope holds them too. */
static bool run_holding_inputs(const wk_backward_request *request) {
  int count = request->inputs.count;
  held *inputs = count ? wk_object_new(sizeof *inputs + (size_t)count * sizeof(wk_tensor *), release_held) : NULL;
  if (count && !inputs) return false;
  if (inputs) inputs->count = count;
  for (int i = 0; i < count; i++) inputs->tensors[i] = wk_retain(request->inputs.at[i]);
  return wk_run_backward(request);
}

static wk_tensor *backward(wk_call *call) {
  wk_backward_request request = request_for(&call->arg[0], &call->arg[1], &call->arg[4], &call->arg[2]);
  return run_holding_inputs(&request) ? wk_return_values(call, (wk_values){NULL, 0}) : NULL;
}

#define MODES "bool retain_graph=None, bool create_graph=false"

WK_OPERATOR(backward, "Tensor self, Tensor gradient=None, " MODES ", Tensors1 inputs=None -> nil",
            .names = "Tensor.backward", .run = backward, .flags = WK_ANY_DEVICE,
            .doc = "Adds the gradient of this tensor to the .grad of every leaf that it was computed from.")

WK_OPERATOR(backward_many, "Tensors1 tensors, Tensors1 grad_tensors=None, " MODES ", Tensors1 inputs=None -> nil",
            .names = "autograd.backward", .run = backward, .flags = WK_ANY_DEVICE,
            .doc = "As x:backward(), for the sum of several tensors' gradients.")

static wk_tensor *grad(wk_call *call) {
  enum { OUTPUTS, INPUTS, GRAD_OUTPUTS, RETAIN_GRAPH, CREATE_GRAPH, ALLOW_UNUSED, MATERIALIZE_GRADS };
  const wk_value *arg = call->arg;
  wk_backward_request request = request_for(&arg[OUTPUTS], &arg[GRAD_OUTPUTS], &arg[INPUTS], &arg[RETAIN_GRAPH]);
  if (!request.inputs.count) return wk_fail_parameter("inputs", WK_VALUE_ERROR, "Expected at least one tensor");
  request.captured = wk_scratch((size_t)request.inputs.count, sizeof(wk_tensor *));
  if (!request.captured || !run_holding_inputs(&request)) return NULL;
  for (int i = 0; i < request.inputs.count; i++) {
    if (request.captured[i] != WK_NONE) continue;
    if (arg[MATERIALIZE_GRADS].integer)
      request.captured[i] = WK_CALL(zeros_like, request.inputs.at[i]);
    else if (!arg[ALLOW_UNUSED].integer)
      return wk_fail_parameter(
          "inputs", WK_RUNTIME_ERROR,
          "Input %d was not used to compute the outputs" WK_HINT "pass {allow_unused = true} to get nil for it", i + 1);
  }
  return wk_return(call, ((wk_tensors){request.captured, request.inputs.count}));
}

WK_OPERATOR(grad,
            "Tensors1 outputs, Tensors1 inputs, Tensors1 grad_outputs=None, " MODES
            ", bool allow_unused=false, bool materialize_grads=false -> Tensors",
            .names = "autograd.grad", .run = grad, .flags = WK_ANY_DEVICE,
            .doc = "An array of the outputs' gradient for each input. No .grad changes.")

static wk_tensor *requires_grad(wk_call *call) {
  return wk_set_requires_grad(call->arg[0].tensor, call->arg[1].integer) ? call->arg[0].tensor : NULL;
}

WK_OPERATOR(set_requires_grad, "Tensor self, bool mode=true", .names = "Tensor.requires_grad_", .run = requires_grad,
            .doc = "Sets whether operators on this leaf are recorded.")

static wk_tensor *retain_grad(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  return wk_check_in_graph(self) && (!self->history.node || wk_retain_grad(self))
             ? wk_return_values(call, (wk_values){NULL, 0})
             : NULL;
}

WK_OPERATOR(retain_grad, "Tensor self -> nil", .names = "Tensor.retain_grad", .run = retain_grad,
            .doc = "Has backward fill this tensor's .grad even if it is no leaf.")

static wk_tensor *detach_(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor;
  wk_take_history(self, WK_NONE);
  WK_HOLD(self->history.base, NULL);
  return self;
}

WK_OPERATOR(detach_in_place, "Tensor self", .names = "detach_", .run = detach_,
            .doc = "Cuts the tensor from the graph that computed it.")
