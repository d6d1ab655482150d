/* Connectionist temporal classification: the likelihood of a sequence of labels, over every way to align it. */
#include "core/scalar/log_sum.h"
#include "cpu/kernel.h"
#include "ops/nn/loss.h"

WK_FAMILY(ctc_loss, "Sequence losses")

/* A sample's states are its labels with a blank before, between and after. Rows of `work` hold a logarithm for each
   state, with MARGIN impossible ones on both sides: the forward sums before and after each step, then three more. */
enum { MARGIN = 2, EXTRA_ROWS = 4 };

/* out {losses[n], slopes[t, n, classes], work[n, rows, width], labels[n, width]},
   in {log_probs[t, n, classes], targets, layout[n, 3]}, ints {blank, zero_infinity}; all but log_probs are packed.
   Layout has each sample's steps, count of labels and first label. Slopes are zero at first, or empty if unwanted. */
WK_KERNEL(alignments, VECTOR, {
  const int64_t *layout = (const int64_t *)k->in[2].data + 3 * item;
  const int64_t *targets = (const int64_t *)k->in[1].data + layout[2], *strides = k->in[0].strides;
  const T *log_probs = (const T *)k->in[0].data + item * strides[1];
  int64_t steps = layout[0], states = 2 * layout[1] + 1, classes = k->in[0].sizes[2], width = k->out[2].sizes[2];
  int64_t *labels = (int64_t *)k->out[3].data + item * width;
  T *work = (T *)k->out[2].data + item * k->out[2].strides[0];
  for (int64_t i = 0; i < (steps + 4) * width; i++) work[i] = -WK_INFINITY;
  T *skip = work + 2, *later = skip + width, *emitted = later + width, *sums = emitted + width;

  for (int64_t s = 0; s < states; s++) {
    labels[s] = s % 2 ? wk_position(k, targets[s / 2], classes, false) : k->ints[0];
    if (labels[s] < 0) return;
    if (s >= 2 && labels[s] != labels[s - 2]) skip[s] = 0;
  }
  sums[0] = 0;
  for (int64_t t = 0; t < steps; t++, sums += width) {
    WK_EACH_VECTOR_LANE (s, states) sums[width + s] = wk_log_sum_of_three(sums[s], sums[s - 1], sums[s - 2] + skip[s]);
    for (int64_t s = 0; s < states; s++) sums[width + s] += log_probs[t * strides[0] + labels[s] * strides[2]];
  }
  T loss = -wk_log_sum_of_three(sums[states - 1], sums[states - 2], (T)-WK_INFINITY);
  bool zeroed = k->ints[1] && loss == WK_INFINITY;
  ((T *)k->out[0].data)[item] = zeroed ? 0 : loss;
  if (zeroed || k->out[1].sizes[0] == 0) return;

  later[states - 1] = 0;
  if (states > 1) later[states - 2] = 0;
  for (int64_t t = steps - 1; t >= 0; t--, sums -= width) {
    T *slopes = (T *)k->out[1].data + t * k->out[1].strides[0] + item * classes;
    WK_EACH_VECTOR_LANE (s, states) sums[s] = wk_math_exp(sums[s] + later[s] + loss);
    for (int64_t s = 0; s < states; s++) {
      slopes[labels[s]] -= sums[s];
      emitted[s] = later[s] + log_probs[t * strides[0] + labels[s] * strides[2]];
    }
    WK_EACH_VECTOR_LANE (s, states)
      later[s] = wk_log_sum_of_three(emitted[s], emitted[s + 1], emitted[s + 2] + skip[s + 2]);
  }
})

static wk_tensor *alignments(wk_call *call) {
  wk_tensor *log_probs = call->arg[0].tensor;
  wk_dtype dtype = log_probs->dtype;
  wk_device device = log_probs->device;
  int64_t steps = log_probs->sizes[0], batch = log_probs->sizes[1], width = 2 * call->arg[3].integer + 1 + 2 * MARGIN;
  wk_tensor *slopes = wk_new_zeroed(WK_INTS(call->records ? steps : 0, batch, log_probs->sizes[2]), dtype, device);
  wk_tensor *work = wk_tensor_new(WK_INTS(batch, steps + EXTRA_ROWS, width), dtype, device);
  wk_tensor *labels = wk_tensor_new(WK_INTS(batch, width), WK_INT64, device);
  wk_tensor *losses = WK_RUN_ITEMS(
      alignments, .dtype = dtype,
      .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(batch), dtype, device), slopes, work, labels),
      .inputs = WK_TENSORS(log_probs, wk_packed(call->arg[1].tensor), call->arg[2].tensor),
      .ints = WK_INTS(call->arg[4].integer, call->arg[5].integer), .items = batch, .cost = 8 * steps * width);
  return wk_return(call, losses, slopes);
}

static wk_tensor *alignments_derivative(wk_backward *b, WK_UNUSED int argument) {
  if (b->grad[1] != WK_NONE) return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "ctc_loss has no second derivative");
  return wk_mul(b->result[1], wk_unsqueeze(b->grad[0], 1));
}

WK_OPERATOR(alignments,
            "Tensor log_probs, Positions targets, Tensor layout, int longest, int blank, bool zero_infinity "
            "-> Tensor losses, Tensor slopes",
            .names = "", .run = alignments, .derivative = alignments_derivative, .saves = "extras")

/* Lengths on meta have no values to check, and read as zeros. */
static const int64_t *read_lengths(wk_value lengths, const char *parameter, int64_t batch) {
  int64_t count = lengths.type == WK_TENSOR_VALUE ? lengths.tensor->numel : lengths.ints.count;
  if (count != batch)
    return wk_fail_parameter(parameter, WK_SHAPE_ERROR, "Expected %" PRId64 " lengths but got %" PRId64, batch, count);
  if (batch == 0 || (lengths.type == WK_TENSOR_VALUE && lengths.tensor->device.type == WK_META))
    return wk_scratch((size_t)batch + 1, sizeof(int64_t));
  if (lengths.type != WK_TENSOR_VALUE) return lengths.ints.at;
  if (!wk_is_integral(lengths.tensor->dtype))
    return wk_fail_parameter(parameter, WK_TYPE_ERROR, "Expected integer lengths but got %s",
                             wk_dtypes[lengths.tensor->dtype].name);
  wk_tensor *host = wk_to_host(lengths.tensor, WK_INT64);
  return host ? wk_data(host) : NULL;
}

static bool check_length(const char *parameter, int64_t length, int64_t most) {
  return (length >= 0 && length <= most) ||
         wk_fail_parameter(parameter, WK_VALUE_ERROR, "Expected a length from 0 to %" PRId64 " but got %" PRId64, most,
                           length);
}

/* Targets are a padded row for each sample, or all the samples' labels end to end. */
static wk_tensor *read_layout(const wk_call *call, const wk_tensor *log_probs, int64_t *longest) {
  const wk_tensor *targets = call->arg[1].tensor;
  int64_t batch = log_probs->sizes[1], used = 0;
  bool padded = targets->ndim == 2;
  if (padded && !wk_check_shape(targets, WK_INTS(batch, targets->sizes[1]))) return NULL;
  const int64_t *steps = read_lengths(call->arg[2], "input_lengths", batch);
  const int64_t *counts = steps ? read_lengths(call->arg[3], "target_lengths", batch) : NULL;
  int64_t(*layout)[3] = counts ? wk_scratch((size_t)batch + 1, sizeof *layout) : NULL;
  if (!layout) return NULL;
  for (int64_t n = 0; n < batch; n++) {
    int64_t room = padded ? targets->sizes[1] : targets->numel - used;
    if (!check_length("input_lengths", steps[n], log_probs->sizes[0]) ||
        !check_length("target_lengths", counts[n], room))
      return NULL;
    layout[n][0] = steps[n];
    layout[n][1] = counts[n];
    layout[n][2] = used;
    used += padded ? room : counts[n];
    if (counts[n] > *longest) *longest = counts[n];
  }
  return wk_from_host(layout, WK_INTS(batch, 3), WK_INT64, log_probs->device);
}

static wk_tensor *ctc_loss(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *targets = call->arg[1].tensor;
  int64_t blank = call->arg[4].integer, longest = 0;
  wk_loss_reduction reduction = (wk_loss_reduction)call->arg[5].integer;
  if (!wk_check_floating(input) || !wk_check_ndim(input, 2, 3) || !wk_check_ndim(targets, 1, 2) ||
      !wk_wrap_position("blank", &blank, wk_size(input, -1)))
    return NULL;
  wk_tensor *log_probs = wk_widened(input->ndim == 2 ? wk_unsqueeze(input, 1) : input);
  wk_tensor *layout = log_probs ? read_layout(call, log_probs, &longest) : NULL;
  targets = wk_on_device(targets, input->device);
  wk_tensor *losses = WK_CALL_ALL(alignments, log_probs, targets, layout, longest, blank, call->arg[6]).at[0].tensor;
  if (reduction == WK_LOSS_MEAN) losses = wk_div(losses, wk_clamp(wk_select(layout, 1, 1), 1));
  return wk_reduce_losses(input->ndim == 2 ? wk_squeeze(losses) : losses, reduction, input->dtype);
}

#define CTC_LOSS(id, Lengths)                                                                                          \
  WK_OPERATOR(id,                                                                                                      \
              "Tensor log_probs, Positions targets, " Lengths " input_lengths, " Lengths " target_lengths, "           \
              "position blank=1, " WK_REDUCTION ", bool zero_infinity=false",                                          \
              .names = "nn.functional.ctc_loss", .run = ctc_loss, .flags = WK_ANY_DEVICE, .autocast = WK_FULL,         \
              .doc = "Minus the log-probability of each target sequence, over all its alignments with the steps.")

CTC_LOSS(ctc_loss, "Tensor")
CTC_LOSS(ctc_loss_lists, "ints")
