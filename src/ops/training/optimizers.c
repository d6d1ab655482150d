/* The optimizers' steps. All that varies between steps is in tensors, so a compiled step stays right: `settings` holds
   a group's hyperparameters as float64, in the order that lua/wick/optim/rules.lua lists them. */
#include "core/scalar/descent.h"
#include "core/tracer.h"
#include "ops/graph.h"
#include "ops/pointwise.h"
#include "ops/signature.h"

WK_FAMILY(optimizers, "Optimizers")

/* outputs {step, corrections}, inputs {settings}. Adam's corrections for bias are worked out here, once. */
WK_KERNEL(count_step, DOUBLE, {
  T *step = (T *)k->out[0].data, *corrections = (T *)k->out[1].data;
  const T *betas = (const T *)k->in[0].data + WK_SETTING_OWN;
  *step += 1;
  if (corrections) {
    corrections[0] = 1 / (1 - pow(betas[0], *step));
    corrections[1] = 1 / sqrt(1 - pow(betas[1], *step));
  }
})

/* Each rule has outputs {parameter, its buffers} and inputs {gradient, settings, step or corrections}. With no weight
   decay a parameter's value is left out of its gradient, so that an infinite one stays as it is. */

WK_KERNEL(sgd, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const T lr = (T)s[WK_SETTING_LR], decay = (T)s[WK_SETTING_WEIGHT_DECAY], sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]);
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at;
  if (!k->out[1].data) {
    WK_EACH_VECTOR_LANE (i, count) {
      const T x = p[i];
      p[i] = x - lr * (sign * grad[i] + decay * (decay != 0 ? x : 0));
    }
    return;
  }
  const bool is_first = *(const double *)k->in[2].data == 1;
  const T momentum = (T)own[0], intake = (T)(is_first ? 1 : 1 - own[1]), nesterov = (T)own[2];
  const T least = (T)wk_least_normal(sizeof(T));
  T *buffer = (T *)k->out[1].data + at;
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T b = momentum * buffer[i] + intake * g, ahead = g + momentum * b;
    buffer[i] = fabs(b) < least ? 0 : b;
    p[i] = x - lr * (nesterov != 0 ? ahead : b);
  }
})

WK_KERNEL(adam, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const double *corrections = (const double *)k->in[2].data;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const bool decoupled = own[3] != 0;
  const T decay = (T)(decoupled ? 0 : s[WK_SETTING_WEIGHT_DECAY]), sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]);
  const T shrink = (T)(decoupled ? 1 - s[WK_SETTING_LR] * s[WK_SETTING_WEIGHT_DECAY] : 1);
  const T intake1 = (T)(1 - own[0]), beta2 = (T)own[1], intake2 = (T)(1 - own[1]), eps = (T)own[2];
  const T rate = (T)(s[WK_SETTING_LR] * corrections[0]), boost = (T)corrections[1];
  const T least = (T)wk_least_normal(sizeof(T));
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at, *mean = (T *)k->out[1].data + at, *square = (T *)k->out[2].data + at;
  /* Without amsgrad the peak is the average itself, whose old value counts for nothing. */
  T *peak = k->out[3].data ? (T *)k->out[3].data + at : square;
  const T remembers = (T)(peak != square);
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T highest = remembers * peak[i];
    const T m = mean[i] + intake1 * (g - mean[i]), raw = beta2 * square[i] + intake2 * g * g;
    const T v = raw < least ? 0 : raw, top = highest > v ? highest : v;
    mean[i] = fabs(m) < least ? 0 : m;
    square[i] = v;
    peak[i] = top;
    p[i] = shrink * x - rate * (m / (sqrt(top) * boost + eps));
  }
})

WK_KERNEL(rmsprop, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const T lr = (T)s[WK_SETTING_LR], decay = (T)s[WK_SETTING_WEIGHT_DECAY], sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]);
  const T alpha = (T)own[0], intake = (T)(1 - own[0]), eps = (T)own[1], momentum = (T)own[2];
  const T least = (T)wk_least_normal(sizeof(T));
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at, *square = (T *)k->out[1].data + at;
  /* An absent buffer is read as zero times the gradient, and written to `square`, which is then overwritten. */
  T *buffer = k->out[2].data ? (T *)k->out[2].data + at : square;
  T *mean = k->out[3].data ? (T *)k->out[3].data + at : square;
  const T *old_buffer = buffer != square ? buffer : grad, *old_mean = mean != square ? mean : grad;
  const T centers = (T)(mean != square);
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T v = alpha * square[i] + intake * g * g;
    const T m = centers * (old_mean[i] + intake * (g - old_mean[i]));
    const T b = momentum * old_buffer[i] + g / (sqrt(v - m * m) + eps);
    mean[i] = fabs(m) < least ? 0 : m;
    buffer[i] = fabs(b) < least ? 0 : b;
    square[i] = v < least ? 0 : v;
    p[i] = x - lr * b;
  }
})

WK_KERNEL(adagrad, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const T decay = (T)s[WK_SETTING_WEIGHT_DECAY], sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]), eps = (T)own[1];
  const T rate = (T)(s[WK_SETTING_LR] / (1 + (*(const double *)k->in[2].data - 1) * own[0]));
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at, *sum = (T *)k->out[1].data + at;
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T total = sum[i] + g * g;
    sum[i] = total;
    p[i] = x - rate * (g / (sqrt(total) + eps));
  }
})

WK_KERNEL(adadelta, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const T lr = (T)s[WK_SETTING_LR], decay = (T)s[WK_SETTING_WEIGHT_DECAY], sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]);
  const T rho = (T)own[0], intake = (T)(1 - own[0]), eps = (T)own[1], least = (T)wk_least_normal(sizeof(T));
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at, *square = (T *)k->out[1].data + at, *travel = (T *)k->out[2].data + at;
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T v = rho * square[i] + intake * g * g, delta = sqrt(travel[i] + eps) / sqrt(v + eps) * g;
    const T u = rho * travel[i] + intake * delta * delta;
    square[i] = v < least ? 0 : v;
    travel[i] = u < least ? 0 : u;
    p[i] = x - lr * delta;
  }
})

WK_KERNEL(adamax, VECTOR, {
  const double *s = (const double *)k->in[1].data, *own = s + WK_SETTING_OWN;
  const int64_t at = item * WK_DESCENT_RUN, count = wk_descent_count(k, item);
  const T decay = (T)s[WK_SETTING_WEIGHT_DECAY], sign = (T)(1 - 2 * s[WK_SETTING_MAXIMIZE]);
  const T intake = (T)(1 - own[0]), beta2 = (T)own[1], eps = (T)own[2], least = (T)wk_least_normal(sizeof(T));
  const T rate = (T)(s[WK_SETTING_LR] * *(const double *)k->in[2].data);
  const T *grad = (const T *)k->in[0].data + at;
  T *p = (T *)k->out[0].data + at, *mean = (T *)k->out[1].data + at, *peak = (T *)k->out[2].data + at;
  WK_EACH_VECTOR_LANE (i, count) {
    const T x = p[i], g = sign * grad[i] + decay * (decay != 0 ? x : 0);
    const T m = mean[i] + intake * (g - mean[i]), faded = beta2 * peak[i], size = fabs(g) + eps;
    const T top = faded > size ? faded : size;
    mean[i] = fabs(m) < least ? 0 : m;
    peak[i] = top;
    p[i] = x - rate * (m / top);
  }
})

enum { BUFFERS = WK_FRAME_OUTPUTS - 1, SETTINGS_COUNT = 8 };

typedef struct rule {
  const wk_kernel *kernel;
  int least_buffers;
  bool corrects_bias;
} rule;

static const rule rules[] = {
    {&sgd_kernel, 0, false},     {&adam_kernel, 2, true},      {&rmsprop_kernel, 1, false},
    {&adagrad_kernel, 1, false}, {&adadelta_kernel, 2, false}, {&adamax_kernel, 2, true},
};

/* One parameter's part of the list. `false` stands for a tensor that the rule goes without, and `true` for one that has
   yet to be made. */
typedef struct entry {
  wk_value parameter, settings, step, buffers[BUFFERS];
} entry;

static wk_tensor *tensor_in(wk_value value) { return value.type == WK_TENSOR_VALUE ? value.tensor : WK_NONE; }

static bool is_absent(wk_value value) { return value.type == WK_BOOL_VALUE && !value.integer; }

static bool holds_doubles(wk_value value, int64_t count, wk_device device) {
  const wk_tensor *tensor = tensor_in(value);
  return tensor != WK_NONE && tensor->dtype == WK_FLOAT64 && tensor->numel == count && tensor->contiguous &&
         wk_same_device(tensor->device, device);
}

static bool is_like(const wk_tensor *tensor, const wk_tensor *parameter) {
  return tensor != WK_NONE && tensor->dtype == parameter->dtype && wk_same_device(tensor->device, parameter->device) &&
         wk_ints_equal(wk_shape(tensor), wk_shape(parameter));
}

static bool state_fits(const rule *rule, const entry *e) {
  const wk_tensor *parameter = e->parameter.tensor;
  bool counts = false;
  for (int i = 0; i < BUFFERS; i++) {
    if (i >= rule->least_buffers && is_absent(e->buffers[i])) continue;
    if (!is_like(tensor_in(e->buffers[i]), parameter) || wk_overlaps_itself(e->buffers[i].tensor)) return false;
    counts = true;
  }
  return holds_doubles(e->settings, SETTINGS_COUNT, parameter->device) &&
         (counts ? holds_doubles(e->step, 1, parameter->device) : is_absent(e->step));
}

static bool check_parameter(const wk_tensor *parameter, const wk_tensor *grad) {
  if (wk_overlaps_itself(parameter))
    return wk_fail(WK_RUNTIME_ERROR, "Cannot update a parameter whose elements share memory" WK_HINT
                                     "it comes from expand or a broadcast; clone it first");
  return wk_check_inexact(parameter) &&
         (is_like(grad, parameter) ||
          wk_fail(WK_RUNTIME_ERROR,
                  "A parameter of shape %s has a gradient of another shape, dtype or device" WK_HINT
                  "call zero_grad and backward again after replacing a parameter's data",
                  wk_shape_text(parameter)));
}

/* The tensor itself if its elements lie in memory as the dense `model`'s do, and otherwise a copy whose elements do. */
static wk_tensor *laid_out_as(wk_tensor *tensor, const wk_tensor *model) {
  if (!model || tensor == WK_NONE) return tensor;
  bool agrees = model->contiguous ? tensor->contiguous : wk_ints_equal(wk_strides(tensor), wk_strides(model));
  return agrees ? tensor
                : wk_assign(wk_tensor_new_strided(wk_shape(model), wk_strides(model), model->dtype, model->device),
                            tensor);
}

/* Gives what the rule's kernel reads of the count. */
static wk_tensor *count_step(const rule *rule, const entry *e) {
  wk_tensor *step = tensor_in(e->step);
  if (step == WK_NONE) return step;
  wk_tensor *corrections = rule->corrects_bias ? wk_tensor_new(WK_INTS(2), WK_FLOAT64, step->device) : WK_NONE;
  if (!WK_RUN_ITEMS(count_step, .dtype = WK_FLOAT64, .outputs = WK_TENSORS(step, corrections),
                    .inputs = WK_TENSORS(e->settings.tensor), .items = 1))
    return NULL;
  return corrections == WK_NONE ? step : corrections;
}

static bool update(const rule *rule, const entry *e, wk_tensor *grad) {
  wk_tensor *parameter = e->parameter.tensor, *homes[1 + BUFFERS] = {parameter}, *outputs[1 + BUFFERS];
  outputs[0] = parameter->contiguous || wk_is_dense(parameter) ? parameter : wk_packed(parameter);
  for (int i = 1; i <= BUFFERS; i++) outputs[i] = laid_out_as(homes[i] = tensor_in(e->buffers[i - 1]), outputs[0]);
  grad = laid_out_as(grad, outputs[0]);
  /* The two parts of a complex number are updated as two real ones. */
  int64_t count = parameter->numel * (wk_is_complex(parameter->dtype) ? 2 : 1);
  bool ok = wk_run_items((wk_launch){.kernel = rule->kernel,
                                     .dtype = wk_real_dtype(parameter->dtype),
                                     .outputs = {outputs, 1 + BUFFERS},
                                     .inputs = WK_TENSORS(grad, e->settings.tensor, count_step(rule, e)),
                                     .ints = WK_INTS(count),
                                     .items = (count + WK_DESCENT_RUN - 1) / WK_DESCENT_RUN,
                                     .lanes = count < WK_DESCENT_RUN ? count : WK_DESCENT_RUN});
  for (int i = 0; ok && i <= BUFFERS; i++) ok = outputs[i] == homes[i] || wk_assign(homes[i], outputs[i]);
  return ok;
}

static wk_tensor *optimizer_step(wk_call *call) {
  const rule *rule = &rules[call->arg[0].integer];
  const entry *entries = (const entry *)call->arg[1].list.at;
  int count = call->arg[1].list.count / (int)(sizeof *entries / sizeof(wk_value));
  bool fits = true;
  for (const entry *e = entries; e < entries + count; e++) {
    if (e->parameter.type != WK_TENSOR_VALUE)
      return wk_fail(WK_RUNTIME_ERROR, "Expected a parameter to update but got %s", wk_describe(e->parameter));
    const wk_tensor *grad = wk_grad_of(e->parameter.tensor);
    if (grad == WK_NONE) continue;
    if (!grad || !check_parameter(e->parameter.tensor, grad)) return NULL;
    fits &= state_fits(rule, e);
  }
  for (const entry *e = entries; fits && e < entries + count; e++) {
    wk_tensor *grad = wk_grad_of(e->parameter.tensor);
    wk_scope scope = wk_scope_open();
    bool ok = grad == WK_NONE || (grad && update(rule, e, grad));
    wk_scope_close(scope, NULL);
    if (!ok) return NULL;
  }
  return wk_return(call, fits);
}
WK_OPERATOR(optimizer_step, "{sgd|adam|rmsprop|adagrad|adadelta|adamax} rule, List entries -> bool done",
            .names = "core.step", .run = optimizer_step, .flags = WK_CONSTANT,
            .doc = "Updates each parameter that has a gradient; or, if some state is missing or misplaced, none.")

/* No trace sees this write, which a replay would otherwise repeat over the values of its own time. */
static wk_tensor *tune(wk_call *call) {
  wk_tensor *settings = call->arg[0].tensor;
  wk_reals values = call->arg[1].reals;
  if (!wk_check_shape(settings, WK_INTS(values.count))) return NULL;
  wk_tracer *tracer = wk_tracing();
  wk_this_thread.modes.tracer = NULL;
  wk_tensor *result = wk_assign(settings, wk_from_host(values.at, wk_shape(settings), WK_FLOAT64, WK_CPU_DEVICE));
  wk_this_thread.modes.tracer = tracer;
  return result;
}
WK_OPERATOR(optimizer_tune, "Tensor settings, floats values", .names = "core.tune", .run = tune, .flags = WK_CONSTANT,
            .doc = "Stores a group's hyperparameters.")
