#include "ops/images/convolve.h"

#include "core/routines.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(convolve, "The faces of a convolution")

/* The portable path unfolds as many images at a time as have about this many elements in their patches. */
enum { PATCH_ELEMENTS = 1 << 22 };

/* One face. Its operands are in the order that its routine takes them. */
typedef struct face {
  int routine;
  wk_tensor *a, *b, *bias;
  wk_convolution plan;
} face;

static wk_ints plan_ints(const wk_convolution *plan) {
  return (wk_ints){(const int64_t *)plan, sizeof *plan / sizeof(int64_t)};
}

static wk_dims result_shape(face *f) {
  const wk_tensor *a = f->a, *b = f->b;
  const wk_axis *axis = wk_first_axis(&f->plan.window, a->ndim - 2);
  bool of_input = f->routine == WK_CONVOLUTION_INPUT_GRAD, of_weight = f->routine == WK_CONVOLUTION_WEIGHT_GRAD;
  wk_dims shape = {{a->sizes[0], of_input ? b->sizes[1] * f->plan.groups : b->sizes[0]}, a->ndim};
  if (of_weight) shape = (wk_dims){{b->sizes[1], a->sizes[1] / f->plan.groups}, a->ndim};
  for (int d = 2; d < a->ndim; d++, axis++)
    shape.at[d] = of_input ? axis->size : of_weight ? axis->kernel : axis->count;
  return shape;
}

/* The routines take the same padding on both sides, and may store it, so it must not dwarf the data. */
static bool suits_routines(const wk_window *window) {
  double padded = 1, sizes = 1, places = 1;
  for (const wk_axis *axis = window->axis; axis < window->axis + WK_AXES; axis++) {
    if (axis->count != wk_places(axis, false)) return false;
    padded *= (double)axis->size + 2 * (double)axis->padding;
    sizes *= (double)axis->size;
    places *= (double)axis->count;
  }
  return padded <= 16 * (sizes + places);
}

static void describe(const wk_convolution *plan, int64_t *ints) {
  ints[WK_CONV_GROUPS] = plan->groups;
  ints[WK_CONV_ACTIVATION] = WK_NO_ACTIVATION;
  for (int a = 0; a < WK_AXES; a++) {
    ints[WK_CONV_STRIDE + a] = plan->window.axis[a].stride;
    ints[WK_CONV_PADDING + a] = plan->window.axis[a].padding;
    ints[WK_CONV_DILATION + a] = plan->window.axis[a].dilation;
  }
}

static wk_tensor *by_routine(const face *f, wk_tensor *out) {
  int64_t ints[WK_CONV_INTS];
  describe(&f->plan, ints);
  wk_tensors inputs = WK_TENSORS(f->a, f->b, f->bias, WK_NONE);
  inputs.count = f->routine == WK_CONVOLUTION ? 4 : f->routine == WK_CONVOLUTION_INPUT_GRAD ? 3 : 2;
  return WK_RUN(.routine = f->routine, .dtype = out->dtype, .outputs = WK_TENSORS(out), .inputs = inputs,
                .ints = {ints, WK_CONV_INTS});
}

/* [batch, groups, rows, places] from [batch, groups * rows, places...] */
static wk_tensor *by_group(const face *f, wk_tensor *images) {
  if (!images) return NULL;
  return wk_reshape(images, WK_INTS(images->sizes[0], f->plan.groups, images->sizes[1] / f->plan.groups, -1));
}

/* What some images of the batch give, from matrix products of their patches. */
static wk_tensor *multiply_patches(const face *f, int64_t first, int64_t count) {
  const wk_window *window = &f->plan.window;
  wk_tensor *a = wk_narrow(f->a, 0, first, count);
  if (f->routine == WK_CONVOLUTION_WEIGHT_GRAD) {
    wk_tensor *patches = wk_transpose(by_group(f, wk_to_patches(a, window)), 2, 3);
    return wk_sum(wk_matmul(by_group(f, wk_narrow(f->b, 0, first, count)), patches), 0);
  }
  wk_tensor *weight = by_group(f, wk_unsqueeze(f->b, 0));
  if (f->routine == WK_CONVOLUTION) return wk_matmul(weight, by_group(f, wk_to_patches(a, window)));
  return wk_from_patches(wk_flatten(wk_matmul(wk_transpose(weight, 2, 3), by_group(f, a)), 1, 2), window,
                         f->a->ndim - 2);
}

static bool add_images(const face *f, wk_tensor *out, int64_t first, int64_t count) {
  bool sums = f->routine == WK_CONVOLUTION_WEIGHT_GRAD;
  wk_tensor *target = sums ? out : wk_narrow(out, 0, first, count);
  wk_tensor *part = target ? wk_reshape(multiply_patches(f, first, count), wk_shape(target)) : NULL;
  return sums && first ? wk_add_(target, part) : wk_assign(target, part);
}

static wk_tensor *by_patches(const face *f, wk_tensor *out) {
  double each = (double)(f->routine == WK_CONVOLUTION_INPUT_GRAD ? out : f->a)->sizes[1];
  for (int a = 0; a < WK_AXES; a++)
    each *= (double)f->plan.window.axis[a].kernel * (double)f->plan.window.axis[a].count;
  if (f->routine == WK_CONVOLUTION_WEIGHT_GRAD) each += (double)out->numel;
  int64_t batch = f->a->sizes[0], step = (int64_t)(PATCH_ELEMENTS / each) + 1;
  for (int64_t first = 0; first < batch; first += step) {
    wk_scope scope = wk_scope_open();
    bool ok = add_images(f, out, first, step < batch - first ? step : batch - first);
    wk_scope_close(scope, NULL);
    if (!ok) return NULL;
  }
  return out;
}

static wk_tensor *add_bias(wk_tensor *out, wk_tensor *bias) {
  static const int64_t column[] = {-1, 1, 1, 1};
  if (!out || bias == WK_NONE) return out;
  return wk_add_(out, wk_reshape(bias, ((wk_ints){column, out->ndim - 1})));
}

static wk_tensor *compute(face f) {
  if (!f.a || !f.b || !f.bias) return NULL;
  wk_dtype dtype = f.a->dtype;
  wk_device device = f.a->device;
  bool has_routine = wk_is_floating(dtype) && wk_supports(device, f.routine, dtype);
  bool uses_routine = has_routine && suits_routines(&f.plan.window);
  if (wk_is_half(dtype) && !uses_routine)
    return wk_cast(compute((face){f.routine, wk_widened(f.a), wk_widened(f.b), wk_widened(f.bias), f.plan}), dtype);
  wk_dims shape = result_shape(&f);
  wk_memory_format format = wk_image_format(f.a);
  if (format == WK_CONTIGUOUS_FORMAT) format = wk_image_format(f.b);
  wk_tensor *out = wk_new_image(wk_list(&shape), dtype, device, format);
  if (!out || !out->numel || device.type == WK_META) return out;
  if (!f.a->numel || !f.b->numel) return add_bias(wk_zero_(out), f.bias);
  return uses_routine ? by_routine(&f, out) : add_bias(by_patches(&f, out), f.bias);
}

static wk_tensor *run_face(wk_call *call) {
  face f = {.routine = call->op->variant, call->arg[0].tensor, call->arg[1].tensor, call->arg[3].tensor};
  memcpy(&f.plan, call->arg[2].ints.at, sizeof f.plan);
  return compute(f);
}

static wk_tensor *bias_gradient(wk_tensor *grad) {
  static const int64_t others[] = {0, 2, 3, 4};
  return wk_sum(grad, ((wk_ints){others, grad->ndim - 1}));
}

static wk_tensor *face_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0], *other = b->arg[argument == 0].tensor;
  wk_value plan = b->arg[2];
  if (argument == 3) return bias_gradient(grad);
  switch (b->op->variant) {
    case WK_CONVOLUTION:
      return argument ? WK_CALL(convolved_weight, other, grad, plan) : WK_CALL(convolved_input, grad, other, plan);
    case WK_CONVOLUTION_INPUT_GRAD:
      return argument ? WK_CALL(convolved_weight, grad, other, plan) : WK_CALL(convolved_output, grad, other, plan);
    default:
      return argument ? WK_CALL(convolved_output, other, grad, plan) : WK_CALL(convolved_input, other, grad, plan);
  }
}

#define FACE(name, routine, text)                                                                                      \
  WK_OPERATOR(name, "Tensor first, Tensor second, ints plan, Tensor bias=None", .names = "", .run = run_face,          \
              .variant = (routine), .derivative = face_derivative, .saves = "first: second; second: first",            \
              .doc = (text))

FACE(convolved_output, WK_CONVOLUTION, "A convolution, from its input and its weight.")
FACE(convolved_input, WK_CONVOLUTION_INPUT_GRAD, "Its adjoint in the input, from an output and the weight.")
FACE(convolved_weight, WK_CONVOLUTION_WEIGHT_GRAD, "Its adjoint in the weight, from the input and an output.")

static wk_tensor *convolved_quantized(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *blocks = call->arg[1].tensor;
  wk_ints shape = call->arg[4].ints;
  face f = {.routine = WK_CONVOLUTION, .a = input, .bias = call->arg[3].tensor};
  memcpy(&f.plan, call->arg[2].ints.at, sizeof f.plan);
  wk_dtype dtype = wk_dtypes[input->dtype].compute;
  if (!wk_supports(input->device, WK_QUANTIZED_CONVOLUTION, dtype) || !suits_routines(&f.plan.window) ||
      !input->numel) {
    f.b = WK_CALL(dequantize_blocks, blocks, shape, input->dtype);
    return compute(f);
  }
  f.b = &(wk_tensor){.sizes = {shape.at[0]}};
  wk_dims result = result_shape(&f);
  int64_t ints[WK_CONV_INTS + WK_AXES];
  describe(&f.plan, ints);
  for (int a = 0; a < WK_AXES; a++) ints[WK_CONV_INTS + a] = f.plan.window.axis[a].kernel;
  wk_tensor *out = wk_new_image(wk_list(&result), dtype, input->device, wk_image_format(input));
  return wk_cast(
      WK_RUN(.routine = WK_QUANTIZED_CONVOLUTION, .dtype = dtype, .outputs = WK_TENSORS(out),
             .inputs = WK_TENSORS(wk_widened(input), wk_packed(blocks), wk_widened(f.bias), WK_NONE, WK_NONE),
             .ints = {ints, WK_CONV_INTS + WK_AXES}),
      input->dtype);
}

static wk_tensor *quantized_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0];
  if (argument == 3) return bias_gradient(grad);
  return WK_CALL(convolved_input, grad, WK_CALL(dequantize_blocks, b->arg[1], b->arg[4], grad->dtype), b->arg[2]);
}

WK_OPERATOR(convolved_quantized, "Tensor input, Tensor blocks, ints plan, Tensor bias=None, ints shape=None",
            .names = "", .run = convolved_quantized, .derivative = quantized_derivative, .saves = "input: blocks",
            .doc = "A convolution, from its input and the blocks of its weight.")

wk_tensor *wk_convolve_quantized(wk_tensor *input, wk_tensor *blocks, wk_ints shape, wk_tensor *bias,
                                 const wk_convolution *plan) {
  return WK_CALL(convolved_quantized, input, blocks, plan_ints(plan), bias, shape);
}

wk_tensor *wk_convolve(wk_tensor *input, wk_tensor *weight, wk_tensor *bias, const wk_convolution *plan) {
  return WK_CALL(convolved_output, input, weight, plan_ints(plan), bias);
}

wk_tensor *wk_convolve_transposed(wk_tensor *output, wk_tensor *weight, wk_tensor *bias, const wk_convolution *plan) {
  return WK_CALL(convolved_input, output, weight, plan_ints(plan), bias);
}
