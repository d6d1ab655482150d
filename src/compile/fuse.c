/* Merges a step into the only one that reads its result: maps into chains, batch norms into weights, sums and
   activations into the product or convolution before them, and copies into whatever made the values. */
#include "compile/plan.h"
#include "core/routines.h"

extern WK_KERNEL_CALLED(add);
extern WK_KERNEL_CALLED(mul);
extern WK_KERNEL_CALLED(affine);
extern WK_KERNEL_CALLED(relu);
extern WK_KERNEL_CALLED(gelu);
extern WK_KERNEL_CALLED(gelu_tanh);
extern WK_KERNEL_CALLED(silu);
extern WK_KERNEL_CALLED(tanh);

/* How many steps may lie between two that are merged. It keeps the pass linear. */
enum { FURTHEST = 64 };

static bool touches(const wk_step *step, int operands, const wk_buffer *buffer) {
  for (int i = 0; i < operands && !step->dropped; i++)
    if (wk_buffer_of(step->operands[i]) == buffer) return true;
  return false;
}

static bool is_map(const wk_step *step) { return step->launch.routine == WK_MAP_ELEMENTS; }

/* Whether the two hold the same elements at the same offsets from their starts, whatever their shapes. */
static bool same_order(const wk_tensor *a, const wk_tensor *b) {
  if (a->numel != b->numel || a->dtype != b->dtype) return false;
  if (a->contiguous || b->contiguous) return a->contiguous && b->contiguous;
  if (!wk_ints_equal(wk_shape(a), wk_shape(b))) return false;
  for (int d = 0; d < a->ndim; d++)
    if (a->sizes[d] > 1 && a->strides[d] != b->strides[d]) return false;
  return true;
}

typedef struct pair {
  wk_step *producer, *consumer;
  wk_buffer *between;
  const wk_tensor *read; /* the consumer's view of it */
  int at;                /* the consumer's place */
} pair;

static bool reads_it_whole(pair *p) {
  const wk_step *consumer = p->consumer;
  for (int i = 1; i < consumer->count; i++) {
    const wk_tensor *view = consumer->operands[i];
    if (wk_buffer_of(view) != p->between) continue;
    if (p->read && !wk_same_view(view, p->read)) return false;
    p->read = view;
  }
  const wk_tensor *out = consumer->operands[0];
  bool in_place = wk_buffer_of(out) == p->between;
  return p->read && wk_covers_buffer(p->read) && p->read->numel == out->numel &&
         p->read->dtype == p->producer->operands[0]->dtype &&
         (in_place ? wk_same_view(out, p->read) : p->between->last == p->at && p->between->role == WK_TEMPORARY);
}

/* Finds the map or copy that alone reads what a step makes, provided that the step could as well run there. */
static bool find_pair(wk_plan *plan, int from, pair *p) {
  wk_step *producer = &plan->steps[from];
  if (producer->dropped || producer->in_setup || producer->launch.outputs.count != 1) return false;
  *p = (pair){.producer = producer, .between = wk_buffer_of(producer->operands[0])};
  if (!p->between || !wk_covers_buffer(producer->operands[0])) return false;
  if (p->between->role != WK_TEMPORARY && p->between->role != WK_RESULT) return false;
  for (p->at = from + 1; p->at < plan->step_count && p->at <= from + FURTHEST; p->at++) {
    wk_step *step = p->consumer = &plan->steps[p->at];
    if (touches(step, step->count, p->between))
      return (is_map(step) || step->launch.routine == WK_COPY) && reads_it_whole(p);
    for (int i = 1; i < producer->count; i++)
      if (producer->operands[i] != WK_NONE &&
          touches(step, step->launch.outputs.count, wk_buffer_of(producer->operands[i])))
        return false;
  }
  return false;
}

/* An element-wise step may write over an input that it reads in the very same order, but no other may. */
static bool may_write(const wk_step *step, const wk_tensor *out) {
  for (int i = 1; i < step->count; i++)
    if (wk_buffer_of(step->operands[i]) == wk_buffer_of(out) && !(is_map(step) && wk_same_view(step->operands[i], out)))
      return false;
  return true;
}

/* `view`'s memory in the shape of `model`, which has the same order. */
static wk_tensor *shaped_as(wk_plan *plan, const wk_tensor *view, const wk_tensor *model) {
  wk_view *shaped = wk_plan_view(plan, wk_buffer_of(view), model);
  if (shaped) shaped->tensor.offset = view->offset;
  return (wk_tensor *)shaped;
}

/* The producer takes the consumer's place and its output. */
static bool replace_consumer(const pair *p, wk_tensor *out) {
  if (!out) return false;
  p->producer->operands[0] = out;
  *p->consumer = *p->producer;
  return true;
}

static bool join_maps(wk_plan *plan, const pair *p) {
  const wk_tensor *made = p->producer->operands[0];
  wk_tensor *out = p->consumer->operands[0];
  if (!wk_same_view(made, p->read) || !wk_ints_equal(wk_shape(made), wk_shape(out)) || !may_write(p->producer, out))
    return false;
  /* A narrower result is rounded on its way through memory, which a chain would skip. */
  bool exact = made->dtype == p->producer->launch.dtype && !p->producer->launch.kernel->yields_bool;
  if (!is_map(p->consumer)) return (exact || out->dtype == made->dtype) && replace_consumer(p, out);
  return exact && made->dtype == p->consumer->launch.dtype && wk_chain_join(plan, p->producer, p->consumer);
}

/* Where a product and a convolution keep what an epilogue changes. */
typedef struct epilogue {
  int64_t *activation;
  wk_tensor **weight, **bias, **addend;
  wk_tensor **gains;    /* what scales each channel, in place of a weight that cannot be scaled */
  double *addend_scale; /* NULL where it is always 1 */
  int channels;         /* which of the result's dimensions the weight makes */
  int weight_channels;  /* and which of the weight's that is */
} epilogue;

static bool is_convolution(const wk_step *step) {
  return step->launch.routine == WK_CONVOLUTION || step->launch.routine == WK_QUANTIZED_CONVOLUTION;
}

static bool find_epilogue(const wk_step *step, epilogue *e) {
  const wk_launch *launch = &step->launch;
  wk_tensor **inputs = step->operands + 1;
  int64_t *ints = (int64_t *)launch->ints.at;
  if (launch->routine == WK_CONVOLUTION)
    *e = (epilogue){&ints[WK_CONV_ACTIVATION], &inputs[1], &inputs[2], &inputs[3], NULL, NULL, 1, 0};
  else if (launch->routine == WK_QUANTIZED_CONVOLUTION)
    *e = (epilogue){&ints[WK_CONV_ACTIVATION], NULL, &inputs[2], &inputs[3], &inputs[4], NULL, 1, 0};
  else if (launch->routine == WK_QUANTIZED_PRODUCT)
    *e = (epilogue){ints, NULL, &inputs[2], &inputs[2], NULL, NULL, 1, 0};
  else if (launch->routine == WK_MATMUL && wk_is_floating(launch->dtype))
    *e = (epilogue){ints,
                    &inputs[1],
                    &inputs[2],
                    &inputs[2],
                    NULL,
                    (double *)launch->reals.at + 1,
                    step->operands[0]->ndim - 1,
                    inputs[1]->ndim - 1};
  else
    return false;
  return *e->activation == WK_NO_ACTIVATION;
}

static wk_activation activation_of(const wk_kernel *kernel) {
  const wk_kernel *const kernels[] = {[WK_RELU] = &relu_kernel,
                                      [WK_GELU] = &gelu_kernel,
                                      [WK_GELU_TANH] = &gelu_tanh_kernel,
                                      [WK_SILU] = &silu_kernel,
                                      [WK_TANH] = &tanh_kernel};
  for (wk_activation activation = WK_RELU; activation <= WK_TANH; activation++)
    if (kernel == kernels[activation]) return activation;
  return WK_NO_ACTIVATION;
}

static bool take_addend(wk_plan *plan, const pair *p, const epilogue *e) {
  const wk_tensor *made = p->producer->operands[0], *out = p->consumer->operands[0];
  wk_tensor *other = p->consumer->operands[wk_buffer_of(p->consumer->operands[1]) == p->between ? 2 : 1];
  if (*e->addend != WK_NONE || other->dtype != made->dtype || !wk_same_device(other->device, made->device) ||
      wk_buffer_of(other) == p->between || wk_buffer_of(other) == wk_buffer_of(out))
    return false;
  bool is_row =
      e->addend_scale && other->ndim == 1 && other->numel == wk_size(made, -1) && other->numel == wk_size(out, -1);
  wk_tensor *addend = is_row                                                  ? other
                      : same_order(other, p->read) && same_order(other, made) ? shaped_as(plan, other, made)
                                                                              : NULL;
  if (!addend) return false;
  *e->addend = addend;
  if (e->addend_scale) *e->addend_scale = 1;
  return true;
}

/* A copy of a view of one value for each channel, with those along dimension `at` of `ndim`. */
static wk_tensor *along(wk_plan *plan, const wk_tensor *values, int at, int ndim) {
  wk_view *view = wk_plan_view(plan, wk_buffer_of(values), values);
  if (!view) return NULL;
  view->tensor.ndim = ndim;
  for (int d = 0; d < ndim; d++) {
    view->tensor.sizes[d] = d == at ? values->numel : 1;
    view->tensor.strides[d] = 1;
  }
  return wk_tensor_refresh(&view->tensor);
}

static bool is_constant_per_channel(const wk_tensor *values, const wk_tensor *out, int channels) {
  int at = channels - (out->ndim - values->ndim);
  return !wk_buffer_of(values)->varies && values->contiguous && values->dtype == out->dtype && at >= 0 &&
         values->sizes[at] == values->numel && values->numel == out->sizes[channels];
}

/* Adds a map to the end of the plan, from where it will be hoisted. */
static wk_tensor *derive(wk_plan *plan, const wk_kernel *kernel, wk_tensors inputs) {
  const wk_tensor *like = inputs.at[0];
  if (!like) return NULL;
  wk_buffer *buffer = wk_plan_add_buffer(plan, WK_DERIVED, like->device, like->numel * wk_element_size(like));
  wk_view *out = wk_plan_view(plan, buffer, like);
  if (!out) return NULL;
  out->tensor.offset = 0;
  wk_step *step = wk_plan_insert(plan, plan->step_count,
                                 &(wk_launch){.routine = WK_MAP_ELEMENTS,
                                              .kernel = kernel,
                                              .dtype = wk_dtypes[like->dtype].compute,
                                              .outputs = WK_TENSORS(&out->tensor),
                                              .inputs = inputs});
  if (step) step->in_setup = true;
  return step ? &out->tensor : NULL;
}

/* The steps may move as more are added, so `p` is brought up to date. */
static bool fold_affine(wk_plan *plan, pair *p, const epilogue *e) {
  const wk_tensor *made = p->producer->operands[0], *scale = p->consumer->operands[2],
                  *shift = p->consumer->operands[3];
  wk_tensor *weight = e->weight ? *e->weight : NULL, *bias = *e->bias;
  bool scales = weight ? weight->ndim >= 2 && wk_is_dense(weight) && !wk_buffer_of(weight)->varies
                       : e->gains && *e->gains == WK_NONE;
  if (!scales || p->consumer->operands[1] != p->read || !wk_same_view(made, p->read) ||
      (e->addend != e->bias && *e->addend != WK_NONE) || !is_constant_per_channel(scale, made, e->channels) ||
      !is_constant_per_channel(shift, made, e->channels))
    return false;
  if (bias != WK_NONE && (bias->ndim != 1 || !bias->contiguous || bias->numel != scale->numel ||
                          wk_buffer_of(bias)->varies || (e->addend_scale && *e->addend_scale != 1)))
    return false;
  ptrdiff_t from = p->producer - plan->steps;
  weight = weight ? derive(plan, &mul_kernel, WK_TENSORS(weight, along(plan, scale, e->weight_channels, weight->ndim)))
                  : along(plan, scale, 0, 1);
  bias = bias == WK_NONE
             ? along(plan, shift, 0, 1)
             : derive(plan, &affine_kernel, WK_TENSORS(bias, along(plan, scale, 0, 1), along(plan, shift, 0, 1)));
  p->producer = &plan->steps[from];
  p->consumer = &plan->steps[p->at];
  if (!weight || !bias) return false;
  *(e->weight ? e->weight : e->gains) = weight;
  *e->bias = bias;
  if (e->addend_scale) *e->addend_scale = 1;
  return true;
}

static bool join_epilogue(wk_plan *plan, pair *p) {
  const wk_tensor *made = p->producer->operands[0], *out = p->consumer->operands[0];
  if (!same_order(out, p->read) || !may_write(p->producer, out) ||
      !(wk_same_view(made, p->read) || same_order(made, p->read)))
    return false;
  int routine = p->producer->launch.routine;
  wk_tensor *shaped = shaped_as(plan, out, made);
  epilogue e;
  if (!shaped) return false;
  if (!is_map(p->consumer))
    return (routine == WK_MATMUL || routine == WK_QUANTIZED_PRODUCT || is_convolution(p->producer) ||
            routine == WK_SOFTMAX) &&
           replace_consumer(p, shaped);
  if (!find_epilogue(p->producer, &e) || p->consumer->chain || wk_is_half(made->dtype)) return false;
  const wk_kernel *kernel = p->consumer->launch.kernel;
  *e.activation = activation_of(kernel);
  bool joined = *e.activation || (kernel == &add_kernel ? take_addend(plan, p, &e)
                                                        : kernel == &affine_kernel && fold_affine(plan, p, &e));
  return joined && replace_consumer(p, shaped);
}

/* The setup goes first, in its own order, so that a survey sees derived buffers made before they are read. */
static bool move_setup_forward(wk_plan *plan) {
  wk_step *ordered = wk_scratch((size_t)plan->step_count, sizeof *ordered);
  if (!ordered) return false;
  int count = 0;
  for (int in_setup = 1; in_setup >= 0; in_setup--)
    for (int at = 0; at < plan->step_count; at++)
      if (plan->steps[at].in_setup == in_setup) ordered[count++] = plan->steps[at];
  for (int at = 0; at < count; at++) plan->steps[at] = ordered[at];
  return true;
}

/* A convolution works with the channels last, so between two of them the channels may as well stay there. */
static void choose_layouts(wk_plan *plan) {
  for (wk_buffer *buffer = plan->buffers; buffer; buffer = buffer->next)
    buffer->is_image = buffer->role == WK_TEMPORARY;
  for (int choosing = 0; choosing < 2; choosing++)
    for (int at = 0; at < plan->step_count; at++) {
      const wk_step *step = &plan->steps[at];
      for (int i = 0; i < step->count; i++) {
        wk_tensor *view = step->operands[i];
        wk_buffer *buffer = wk_buffer_of(view);
        wk_dims strides;
        if (!buffer || !buffer->is_image) continue;
        if (!choosing) {
          const wk_tensor *first = plan->steps[buffer->first].operands[0];
          bool is_weight = i == 2 || i == 3 || i == 5;
          buffer->is_image = is_convolution(step) && !is_weight && view->ndim == 4 && wk_covers_buffer(view) &&
                             wk_same_view(view, first);
        } else if (wk_format_strides(wk_shape(view), WK_CHANNELS_LAST, &strides)) {
          for (int d = 0; d < view->ndim; d++) view->strides[d] = strides.at[d];
          wk_tensor_refresh(view);
        }
      }
    }
}

bool wk_plan_fuse(wk_plan *plan) {
  for (int at = 0, count = plan->step_count; at < count; at++) {
    pair p;
    if (!find_pair(plan, at, &p) || !(is_map(p.producer) ? join_maps(plan, &p) : join_epilogue(plan, &p))) continue;
    p.producer->dropped = true;
    for (int i = 0; i < p.consumer->count; i++) {
      wk_buffer *buffer = wk_buffer_of(p.consumer->operands[i]);
      if (buffer && buffer->last < p.at) buffer->last = p.at;
    }
  }
  if (!move_setup_forward(plan)) return false;
  wk_plan_prune(plan);
  choose_layouts(plan);
  for (int at = 0; at < plan->step_count; at++)
    if (plan->steps[at].chain && !wk_chain_finish(&plan->steps[at])) return false;
  return true;
}
