/* Losses whose targets are classes. */
#include "core/scalar/math.h"
#include "cpu/kernel.h"
#include "ops/nn/loss.h"

WK_FAMILY(class_loss, "Losses over classes")

/* out {losses, weights}, in {log_probs[rows, classes], target[rows], weight}, ints {ignored, span, divides}:
   the sums over each span of rows. */
WK_KERNEL(likelihood_spans, FLOAT, {
  const T *log_probs = (const T *)k->in[0].data, *weight = (const T *)k->in[2].data;
  const int64_t *target = (const int64_t *)k->in[1].data;
  double loss = 0, total = 0;
  for (int64_t row = item * k->ints[1]; row < (item + 1) * k->ints[1] && row < k->in[0].sizes[0]; row++) {
    int64_t position = target[row * k->in[1].strides[0]];
    int64_t at = position == k->ints[0] ? -1 : wk_position(k, position, k->in[0].sizes[1], false);
    if (at < 0) continue;
    T share = weight ? weight[at * k->in[2].strides[0]] : 1;
    loss -= share * log_probs[row * k->in[0].strides[0] + at * k->in[0].strides[1]];
    total += share;
  }
  ((T *)k->out[0].data)[item] = (T)(k->ints[2] ? loss / total : loss);
  ((T *)k->out[1].data)[item] = (T)total;
})

/* out {slopes[rows, classes]}, in {grad, target, weight, total, log_probs}, ints {ignored}. With log_probs, the
   slopes go on through the softmax. The forward kernel has reported any target that is out of range. */
WK_KERNEL(likelihood_slopes, VECTOR, {
  const T *weight = (const T *)k->in[2].data, *total = (const T *)k->in[3].data;
  int64_t classes = k->out[0].sizes[1], position = ((const int64_t *)k->in[1].data)[item * k->in[1].strides[0]];
  T *slopes = (T *)k->out[0].data + item * classes, scale = 0;
  bool counts = position != k->ints[0] && position >= 1 && position <= classes;
  if (counts) {
    scale = ((const T *)k->in[0].data)[k->in[0].ndim ? item * k->in[0].strides[0] : 0];
    scale *= (weight ? weight[(position - 1) * k->in[2].strides[0]] : 1) / (total ? *total : 1);
  }
  int chosen = counts ? (int)position - 1 : -1, count = (int)classes;
  if (counts && k->in[4].data) {
    const T *log_probs = (const T *)k->in[4].data + item * classes;
    WK_EACH_VECTOR_LANE (c, count) slopes[c] = scale * (wk_math_exp(log_probs[c]) - (T)((int)c == chosen));
  } else {
    WK_EACH_VECTOR_LANE (c, count) slopes[c] = (int)c == chosen ? -scale : 0;
  }
})

enum { FROM_LOG_PROBS, FROM_LOGITS };
enum { INPUT, TARGET, WEIGHT, IGNORED, REDUCTION };
enum { LOSS, TOTAL, LOG_PROBS };

/* A batch up to this size is summed and divided in the one launch. */
enum { SPAN = 256 };

static wk_tensor *likelihood(wk_call *call) {
  const wk_value *arg = call->arg;
  bool from_logits = call->op->variant == FROM_LOGITS;
  wk_tensor *log_probs = from_logits ? wk_packed(wk_log_softmax(arg[INPUT].tensor, 1)) : arg[INPUT].tensor;
  if (!log_probs) return NULL;
  bool reduces = arg[REDUCTION].integer != WK_LOSS_NONE, averages = arg[REDUCTION].integer == WK_LOSS_MEAN;
  int64_t rows = log_probs->sizes[0], span = reduces ? SPAN : 1;
  bool at_once = reduces && rows <= SPAN;
  int64_t spans = at_once ? 1 : (rows + span - 1) / span;
  wk_ints shape = {&spans, at_once ? 0 : 1};
  wk_tensor *loss = wk_tensor_new(shape, log_probs->dtype, log_probs->device);
  wk_tensor *total = wk_tensor_new(shape, log_probs->dtype, log_probs->device);
  loss = WK_RUN_ITEMS(likelihood_spans, .dtype = log_probs->dtype, .outputs = WK_TENSORS(loss, total),
                      .inputs = WK_TENSORS(log_probs, arg[TARGET].tensor, arg[WEIGHT].tensor),
                      .ints = WK_INTS(arg[IGNORED].integer, span, at_once && averages), .items = spans, .cost = span);
  if (loss && reduces && !at_once) {
    total = wk_sum(total);
    loss = averages ? wk_div(wk_sum(loss), total) : wk_sum(loss);
  }
  return from_logits ? wk_return(call, loss, total, log_probs) : wk_return(call, loss, total);
}

static wk_tensor *likelihood_slopes(const wk_backward *b, wk_tensor *grad, wk_tensor *log_probs) {
  const wk_tensor *input = b->arg[INPUT].tensor;
  wk_tensor *total = b->arg[REDUCTION].integer == WK_LOSS_MEAN ? b->result[TOTAL] : WK_NONE;
  if (total != WK_NONE && wk_grad_enabled()) total = wk_detach(total);
  return WK_RUN_ITEMS(likelihood_slopes, .dtype = input->dtype,
                      .outputs = WK_TENSORS(wk_tensor_new(wk_shape(input), input->dtype, input->device)),
                      .inputs = WK_TENSORS(grad, b->arg[TARGET].tensor, b->arg[WEIGHT].tensor, total, log_probs),
                      .ints = WK_INTS(b->arg[IGNORED].integer), .items = input->sizes[0], .lanes = input->sizes[1]);
}

static wk_tensor *likelihood_derivative(wk_backward *b, int argument) {
  if (argument == WEIGHT)
    return wk_fail(WK_RUNTIME_ERROR, "The weights of classes have no gradient" WK_HINT "pass weight:detach()");
  bool from_logits = b->op->variant == FROM_LOGITS;
  wk_tensor *grad = b->grad[LOSS], *log_probs = from_logits ? b->result[LOG_PROBS] : WK_NONE;
  wk_tensor *slopes = from_logits ? b->grad[LOG_PROBS] : WK_NONE;
  if (grad == WK_NONE && slopes == WK_NONE) return WK_NONE;
  if (slopes == WK_NONE && !wk_grad_enabled()) return likelihood_slopes(b, grad, log_probs);
  if (grad != WK_NONE) {
    wk_tensor *own = wk_mul(likelihood_slopes(b, wk_ones_like(grad), WK_NONE), wk_unsqueeze(grad, -1));
    slopes = slopes == WK_NONE ? own : wk_add(slopes, own);
  }
  return from_logits ? wk_sub(slopes, wk_mul(wk_exp(log_probs), wk_sum(slopes, 1, true))) : slopes;
}

#define LIKELIHOOD "Tensor input, Positions target, Tensor weight=None, int ignored=-100, int reduction=1 -> "

WK_OPERATOR(likelihood, LIKELIHOOD "Tensor loss, Tensor total", .names = "", .run = likelihood,
            .derivative = likelihood_derivative, .saves = "target weight extras")
WK_OPERATOR(softmax_likelihood, LIKELIHOOD "Tensor loss, Tensor total, Tensor log_probs", .names = "",
            .run = likelihood, .derivative = likelihood_derivative, .saves = "target weight extras",
            .variant = FROM_LOGITS)

static int class_dim(const wk_tensor *input) { return input->ndim > 1; }

/* [classes], [n, classes] or [n, classes, ...] as a row of classes for each sample. */
static wk_tensor *as_rows(wk_tensor *input) {
  if (input->ndim <= 2) return input->ndim == 2 ? input : wk_reshape(input, WK_INTS(1, input->numel));
  return wk_flatten(wk_movedim(input, 1, -1), 0, -2);
}

static wk_dims sample_shape(const wk_tensor *input) {
  wk_dims shape = {.count = 0};
  for (int d = 0; d < input->ndim; d++)
    if (d != class_dim(input)) shape.at[shape.count++] = input->sizes[d];
  return shape;
}

static bool check_scores(const wk_tensor *input, const wk_tensor *weight) {
  if (!wk_check_floating(input) || !wk_check_ndim(input, 1, WK_MAX_DIMS)) return false;
  int64_t classes = input->sizes[class_dim(input)];
  if (classes > INT32_MAX) return wk_fail_tensor(input, WK_VALUE_ERROR, "Expected fewer than 2^31 classes");
  return wk_check_shape(weight, WK_INTS(classes)) && wk_check_floating(weight);
}

static bool check_classes(const wk_tensor *target, wk_ints shape) {
  if (!wk_is_integral(target->dtype))
    return wk_fail_tensor(target, WK_TYPE_ERROR,
                          "Expected integer classes but got %s" WK_HINT "convert them with target:long()",
                          wk_dtypes[target->dtype].name);
  if ((shape.count == 0 && target->ndim == 1 && target->numel == 1) || wk_ints_equal(wk_shape(target), shape))
    return true;
  const char *hint =
      shape.count > 1 && target->ndim == shape.count
          ? "classes are the scores' second dimension: if they are last, pass scores:flatten(1, -2) and "
            "target:flatten()"
          : "give one class for each row of scores: squeeze a last size of 1, and take the argmax of one-hot rows";
  return wk_fail_tensor(target, WK_SHAPE_ERROR, "Expected shape %s but got %s" WK_HINT "%s", wk_ints_text(shape),
                        wk_shape_text(target), hint);
}

static wk_tensor *class_weights(wk_tensor *weight, const wk_tensor *rows) {
  return rows ? wk_cast(weight, rows->dtype) : NULL;
}

/* Both losses' arguments are input, target, weight, size_average, ignore_index, reduce and reduction. */
static wk_loss_reduction class_reduction(const wk_call *call) {
  return wk_chosen_reduction(call->arg[3], call->arg[5], call->arg[6]);
}

static wk_tensor *loss_of_classes(const wk_call *call, const wk_operator *op, double smoothing) {
  wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  wk_dims shape = sample_shape(input);
  if (!check_classes(target, wk_list(&shape))) return NULL;
  wk_loss_reduction reduction = class_reduction(call);
  int64_t ignored = call->arg[4].integer + (call->arg[4].integer >= 0);
  wk_tensor *rows = wk_widened(as_rows(input)), *weight = class_weights(call->arg[2].tensor, rows);
  if (target->ndim != 1) target = wk_flatten(target);

  wk_results results = wk_invoke_all(op, WK_VALUES(rows, target, weight, ignored, reduction));
  if (!results.ok) return NULL;
  wk_tensor *loss = results.at[LOSS].tensor;
  if (smoothing > 0) {
    wk_tensor *uniform = wk_mean(wk_weighted(results.at[LOG_PROBS].tensor, weight), 1);
    uniform = wk_masked_fill(uniform, wk_eq(target, ignored), 0);
    if (reduction != WK_LOSS_NONE) uniform = wk_sum(uniform);
    if (reduction == WK_LOSS_MEAN) uniform = wk_div(uniform, wk_detach(results.at[TOTAL].tensor));
    loss = wk_sub(wk_mul(loss, 1 - smoothing), wk_mul(uniform, smoothing));
  }
  if (reduction == WK_LOSS_NONE && shape.count != 1) loss = wk_reshape(loss, wk_list(&shape));
  return wk_cast(loss, input->dtype);
}

static wk_tensor *loss_of_probabilities(const wk_call *call, double smoothing) {
  wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  if (!wk_check_floating(target)) return NULL;
  if (call->arg[4].integer >= 0)
    return wk_fail_parameter("ignore_index", WK_VALUE_ERROR, "Cannot ignore a class where targets are probabilities");
  wk_dtype dtype = wk_promote_types(input->dtype, target->dtype);
  wk_dims shape = sample_shape(input);
  wk_tensor *log_probs = wk_log_softmax(wk_widened(as_rows(input)), 1);
  target = wk_widened(as_rows(target));
  if (smoothing > 0) target = wk_add(wk_mul(target, 1 - smoothing), smoothing / (double)input->sizes[class_dim(input)]);
  wk_tensor *losses = wk_neg(wk_sum(wk_weighted(wk_mul(log_probs, target), call->arg[2].tensor), 1));
  return wk_reduce_losses(wk_reshape(losses, wk_list(&shape)), class_reduction(call), dtype);
}

static wk_tensor *nll_loss(wk_call *call) {
  return check_scores(call->arg[0].tensor, call->arg[2].tensor) ? loss_of_classes(call, &wk_op_likelihood, 0) : NULL;
}

static wk_tensor *cross_entropy(wk_call *call) {
  const wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  double smoothing = call->arg[7].real;
  if (!check_scores(input, call->arg[2].tensor)) return NULL;
  if (!(smoothing >= 0 && smoothing <= 1))
    return wk_fail_parameter("label_smoothing", WK_VALUE_ERROR, "Expected a number from 0 to 1 but got %s",
                             wk_number_text(smoothing));
  if (wk_ints_equal(wk_shape(input), wk_shape(target))) return loss_of_probabilities(call, smoothing);
  return loss_of_classes(call, &wk_op_softmax_likelihood, smoothing);
}

#define CLASS_OPTIONS                                                                                                  \
  "Tensor weight=None, bool size_average=None, position ignore_index=-100, bool reduce=None, " WK_REDUCTION

WK_LOSS(nll_loss, "Tensor input, Positions target, " CLASS_OPTIONS,
        "Minus the log-probability that `input` gives each target class, reduced.")
WK_LOSS(cross_entropy, "Tensor input, Tensor target, " CLASS_OPTIONS ", float label_smoothing=0",
        "Cross entropy of softmax(input) against target classes, which count from 1, or against probabilities.")

static bool check_margin_scores(const wk_tensor *input) {
  if (!wk_check_floating(input) || !wk_check_ndim(input, 0, 2)) return false;
  return wk_size(input, -1) > 0 ||
         wk_fail_tensor(input, WK_SHAPE_ERROR, "Expected at least one class but got shape %s", wk_shape_text(input));
}

static wk_tensor *multi_margin_loss(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor, *weight = call->arg[4].tensor;
  int64_t power = call->arg[2].integer, classes = wk_size(input, -1), count = input->ndim == 2 ? input->sizes[0] : 1;
  if (power != 1 && power != 2)
    return wk_fail_parameter("p", WK_VALUE_ERROR, "Expected 1 or 2 but got %" PRId64, power);
  if (!check_margin_scores(input) || !wk_check_shape(weight, WK_INTS(classes)) ||
      !check_classes(target, (wk_ints){&count, count != 1}) || !wk_require_positions(target, classes, false))
    return NULL;
  wk_tensor *rows = wk_widened(as_rows(input)), *column = wk_reshape(target, WK_INTS(count, 1));
  wk_tensor *shortfall = wk_add(rows, wk_sub(call->arg[3].real, wk_gather(rows, 1, column)));
  wk_tensor *excess = WK_CALL(relu, WK_CALL_INPLACE(scatter, shortfall, 1, column, 0));
  if (power == 2) excess = wk_square(excess);
  if (weight == WK_NONE && wk_reduction_at(call->arg + 5) == WK_LOSS_MEAN)
    return wk_cast(wk_mean(excess), input->dtype);
  wk_tensor *losses = wk_mean(excess, 1);
  if (weight != WK_NONE) losses = wk_mul(losses, wk_index_select(weight, 0, wk_flatten(target)));
  return wk_reduce_losses(wk_reshape(losses, wk_shape(target)), wk_reduction_at(call->arg + 5), input->dtype);
}

WK_LOSS(multi_margin_loss,
        "Tensor input, Positions target, int p=1, float margin=1, Tensor weight=None, " WK_REDUCTIONS,
        "How far the target class's score falls short of leading each other's by `margin`.")

/* out {losses[rows], slopes[rows, classes], others[rows, classes]}, in {scores, target}, all packed. */
WK_KERNEL(label_margins, VECTOR, {
  int64_t classes = k->in[0].sizes[1], labels = 0;
  const T *scores = (const T *)k->in[0].data + item * classes;
  const int64_t *target = (const int64_t *)k->in[1].data + item * classes;
  T *slopes = (T *)k->out[1].data + item * classes, *others = (T *)k->out[2].data + item * classes;
  for (int64_t c = 0; c < classes; c++) {
    slopes[c] = 0;
    others[c] = 1;
  }
  for (; labels < classes && target[labels] != -1; labels++) {
    if (wk_position(k, target[labels], classes, false) < 0) return;
    others[target[labels] - 1] = 0;
  }
  double loss = 0;
  T step = 1 / (T)classes;
  for (int64_t label = 0; label < labels; label++) {
    int64_t own = target[label] - 1, rivals = 0;
    for (int64_t c = 0; c < classes; c++) {
      T excess = 1 - scores[own] + scores[c];
      bool rival = (excess > 0) & (others[c] != 0);
      loss += rival ? excess : 0;
      slopes[c] += rival ? step : 0;
      rivals += rival;
    }
    slopes[own] -= (T)rivals * step;
  }
  ((T *)k->out[0].data)[item] = (T)(loss / (double)classes);
})

static wk_tensor *label_margins(wk_call *call) {
  wk_tensor *rows = call->arg[0].tensor;
  wk_tensor *slopes = wk_tensor_new(wk_shape(rows), rows->dtype, rows->device);
  wk_tensor *losses =
      WK_RUN_ITEMS(label_margins, .dtype = rows->dtype,
                   .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(rows->sizes[0]), rows->dtype, rows->device), slopes,
                                         wk_tensor_new(wk_shape(rows), rows->dtype, rows->device)),
                   .inputs = WK_TENSORS(wk_packed(rows), wk_packed(call->arg[1].tensor)), .items = rows->sizes[0],
                   .cost = 4 * rows->sizes[1]);
  return wk_return(call, losses, slopes);
}

/* The loss is piecewise linear, so its slopes have no gradient of their own. */
static wk_tensor *label_margins_derivative(wk_backward *b, WK_UNUSED int argument) {
  return b->grad[0] == WK_NONE ? WK_NONE : wk_mul(b->result[1], wk_unsqueeze(b->grad[0], 1));
}

WK_OPERATOR(label_margins, "Tensor input, Positions target -> Tensor losses, Tensor slopes", .names = "",
            .run = label_margins, .derivative = label_margins_derivative, .saves = "extras")

static wk_tensor *multilabel_margin_loss(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *target = call->arg[1].tensor;
  bool single = input->ndim < 2 && target->ndim < 2 && input->numel == target->numel;
  if (!check_margin_scores(input) || (!single && !wk_check_shape(target, wk_shape(input)))) return NULL;
  wk_tensor *losses = WK_CALL_ALL(label_margins, wk_widened(as_rows(input)), as_rows(target)).at[0].tensor;
  return wk_reduce_losses(single ? wk_squeeze(losses) : losses, wk_reduction_at(call->arg + 2), input->dtype);
}

WK_LOSS(multilabel_margin_loss, "Tensor input, Positions target, " WK_REDUCTIONS,
        "How far each target class falls short of leading every other by 1. A row of targets ends at its first -1.")
