/* Recurrent networks and their cells: checks, layers, directions and packed batches, around ops/nn/recurrence.h. */
#include "ops/functions.h"
#include "ops/nn/recurrence.h"
#include "ops/support.h"

WK_FAMILY(recurrent, "Recurrent networks")

/* One layer's, in one direction. */
typedef struct weights {
  wk_tensor *ih, *hh, *ih_bias, *hh_bias, *projection;
} weights;

/* Each is [batch, size]. Only an LSTM has c. */
typedef struct state {
  wk_tensor *h, *c;
} state;

static bool check_like(const wk_tensor *tensor, const wk_tensor *input, wk_ints shape) {
  return wk_check_dtype(tensor, input->dtype) && wk_check_shape(tensor, shape);
}

static int64_t hidden_size(wk_cell cell, const weights *w) { return w->hh->sizes[0] / wk_gate_count(cell); }

static bool check_weights(wk_cell cell, const weights *w, const wk_tensor *input) {
  if (!wk_check_floating(w->ih) || !wk_check_dtype(input, w->ih->dtype) || !wk_check_ndim(w->ih, 2, 2) ||
      !wk_check_ndim(w->hh, 2, 2))
    return false;
  if (wk_size(input, -1) != w->ih->sizes[1])
    return wk_fail_tensor(input, WK_SHAPE_ERROR, "Expected %" PRId64 " features in the last dimension but got shape %s",
                          w->ih->sizes[1], wk_shape_text(input));
  int64_t hidden = hidden_size(cell, w), width = hidden * wk_gate_count(cell);
  int64_t output = w->projection == WK_NONE ? hidden : w->hh->sizes[1];
  return check_like(w->ih, input, WK_INTS(width, wk_size(input, -1))) &&
         check_like(w->hh, input, WK_INTS(width, output)) && check_like(w->ih_bias, input, WK_INTS(width)) &&
         check_like(w->hh_bias, input, WK_INTS(width)) && check_like(w->projection, input, WK_INTS(output, hidden));
}

/* The states that were given, of shape [leading..., size], or zeros. On failure h is NULL. */
static state first_state(wk_cell cell, wk_value given, const weights *w, const wk_tensor *input, wk_ints leading) {
  int count = cell == WK_LSTM_CELL ? 2 : 1;
  wk_tensors list = given.type == WK_TENSORS_VALUE ? given.tensors : (wk_tensors){&given.tensor, 1};
  if (wk_given(given) && list.count != count)
    return (state){wk_fail_parameter("hx", WK_VALUE_ERROR, "Expected {h, c} but got %d tensors", list.count), NULL};
  wk_tensor *parts[] = {WK_NONE, WK_NONE};
  for (int i = 0; i < count; i++) {
    wk_dims shape = wk_dims_of(leading);
    shape.at[shape.count++] = i == 0 ? w->hh->sizes[1] : hidden_size(cell, w);
    parts[i] = wk_given(given) ? list.at[i] : wk_new_zeroed(wk_list(&shape), input->dtype, input->device);
    if (!parts[i] || !check_like(parts[i], input, wk_list(&shape))) return (state){NULL, NULL};
  }
  return (state){parts[0], parts[1]};
}

/* Gives every step's h for input[steps, batch, features], and leaves the last state in *s. */
static wk_tensor *run_steps(wk_cell cell, wk_tensor *input, const weights *w, state *s, bool reverse) {
  wk_tensor *bias = wk_widened(w->ih_bias), *hh_bias = wk_widened(w->hh_bias);
  if (cell != WK_GRU_CELL && bias != WK_NONE && hh_bias != WK_NONE) {
    bias = wk_add(bias, hh_bias);
    hh_bias = WK_NONE;
  }
  wk_results results =
      WK_CALL_ALL(recurrence, WK_CALL(linear, wk_widened(input), wk_widened(w->ih), bias), wk_widened(s->h),
                  wk_widened(s->c), wk_widened(w->hh), hh_bias, wk_widened(w->projection), cell, reverse);
  wk_tensor *output = wk_cast(results.at[WK_RECURRENCE_OUTPUT].tensor, w->ih->dtype);
  s->h = wk_select(output, 0, reverse ? 0 : -1);
  if (cell == WK_LSTM_CELL) s->c = wk_cast(results.at[WK_RECURRENCE_LAST_C].tensor, w->ih->dtype);
  return output;
}

static state state_at(state states, int64_t position) {
  return (state){wk_select(states.h, 0, position), states.c == WK_NONE ? WK_NONE : wk_select(states.c, 0, position)};
}

static wk_tensor *run_cell(wk_call *call) {
  wk_cell cell = (wk_cell)call->op->variant;
  wk_tensor *input = call->arg[0].tensor;
  weights w = {call->arg[2].tensor, call->arg[3].tensor, call->arg[4].tensor, call->arg[5].tensor, WK_NONE};
  if (!wk_given(call->arg[2]) || !wk_given(call->arg[3])) return wk_fail(WK_TYPE_ERROR, "Expected both w_ih and w_hh");
  if (!wk_check_ndim(input, 1, 2) || !check_weights(cell, &w, input)) return NULL;
  bool batched = input->ndim == 2;
  state s = first_state(cell, call->arg[1], &w, input, (wk_ints){input->sizes, batched});
  if (!s.h) return NULL;
  if (!batched) {
    input = wk_unsqueeze(input, 0);
    s = (state){wk_unsqueeze(s.h, 0), s.c == WK_NONE ? WK_NONE : wk_unsqueeze(s.c, 0)};
  }
  if (!run_steps(cell, wk_unsqueeze(input, 0), &w, &s, false)) return NULL;
  if (!batched) s = state_at(s, 0);
  return cell == WK_LSTM_CELL ? wk_return(call, s.h, s.c) : s.h;
}

#define CELL(name, State, results, cell, text)                                                                         \
  WK_OPERATOR(name,                                                                                                    \
              "Tensor input, " State " hx=None, Tensor w_ih=None, Tensor w_hh=None, Tensor b_ih=None, "                \
              "Tensor b_hh=None" results,                                                                              \
              .run = run_cell, .variant = (cell), .autocast = WK_LOWERED,                                              \
              .doc = "One step of " text "; the state is zero unless given.")

CELL(lstm_cell, "Tensors", " -> Tensor h, Tensor c", WK_LSTM_CELL, "a long short-term memory")
CELL(gru_cell, "Tensor", "", WK_GRU_CELL, "a gated recurrent unit")
CELL(rnn_tanh_cell, "Tensor", "", WK_TANH_CELL, "a plain recurrent layer with tanh")
CELL(rnn_relu_cell, "Tensor", "", WK_RELU_CELL, "a plain recurrent layer with relu")

/* Consecutive steps of a packed batch that have the same number of sequences. */
typedef struct segment {
  int64_t first_row, steps, batch;
} segment;

typedef struct network {
  wk_cell cell;
  wk_tensors params;
  bool has_biases, training;
  int64_t layers, directions;
  double dropout;
  const segment *segments; /* NULL unless the batch is packed */
  int segment_count;
} network;

static wk_tensor *leading_rows(wk_tensor *tensor, int64_t count) {
  return tensor == WK_NONE ? WK_NONE : wk_narrow(tensor, 0, 0, count);
}

static wk_tensor *with_leading_rows(wk_tensor *tensor, wk_tensor *rows, int64_t count) {
  if (tensor == WK_NONE || !tensor) return tensor;
  return wk_cat(WK_TENSORS(rows, wk_narrow(tensor, 0, count, tensor->sizes[0] - count)));
}

/* The longest sequences come first, so a segment updates the leading rows of the state. */
static wk_tensor *run_segments(const network *net, wk_tensor *data, const weights *w, state *s, bool reverse) {
  wk_tensor **outputs = wk_scratch((size_t)net->segment_count, sizeof(wk_tensor *));
  if (!outputs) return NULL;
  for (int turn = 0; turn < net->segment_count; turn++) {
    int i = reverse ? net->segment_count - 1 - turn : turn;
    segment part = net->segments[i];
    wk_tensor *rows = wk_narrow(data, 0, part.first_row, part.steps * part.batch);
    wk_tensor *input = wk_reshape(rows, WK_INTS(part.steps, part.batch, data->sizes[1]));
    state active = {leading_rows(s->h, part.batch), leading_rows(s->c, part.batch)};
    outputs[i] = wk_flatten(run_steps(net->cell, input, w, &active, reverse), 0, 1);
    *s = (state){with_leading_rows(s->h, active.h, part.batch), with_leading_rows(s->c, active.c, part.batch)};
  }
  return wk_cat(((wk_tensors){outputs, net->segment_count}));
}

/* Params holds w_ih, w_hh, any biases and any projection, for each direction of each layer. */
static int64_t params_each(const network *net) { return net->params.count / net->layers / net->directions; }

static bool check_network(const network *net) {
  if (!wk_check_at_least("num_layers", net->layers, 1)) return false;
  if (!(net->dropout >= 0 && net->dropout <= 1))
    return wk_fail_parameter("dropout", WK_VALUE_ERROR, "Expected a number from 0 to 1 but got %s",
                             wk_number_text(net->dropout));
  int64_t each = params_each(net), plain = net->has_biases ? 4 : 2;
  bool fits = each == plain || (each == plain + 1 && net->cell == WK_LSTM_CELL);
  if (fits && each * net->layers * net->directions == net->params.count) return true;
  return wk_fail_parameter("params", WK_VALUE_ERROR,
                           "Expected %" PRId64 " tensors for each direction of each layer but got %d in all", plain,
                           net->params.count);
}

static weights weights_at(const network *net, int64_t position) {
  int64_t each = params_each(net);
  wk_tensor *const *at = net->params.at + position * each;
  return (weights){at[0], at[1], net->has_biases ? at[2] : WK_NONE, net->has_biases ? at[3] : WK_NONE,
                   each % 2 ? at[each - 1] : WK_NONE};
}

/* Gives the layer's output, and stores each direction's last state. */
static wk_tensor *run_layer(const network *net, int64_t layer, wk_tensor *input, state first, wk_tensor **last_h,
                            wk_tensor **last_c) {
  wk_tensor *outputs[2] = {NULL, NULL};
  weights model = weights_at(net, 0);
  for (int64_t direction = 0; direction < net->directions; direction++) {
    int64_t position = layer * net->directions + direction;
    weights w = weights_at(net, position);
    if (!input || !check_weights(net->cell, &w, input) || !wk_check_shape(w.hh, wk_shape(model.hh))) return NULL;
    state s = state_at(first, position);
    outputs[direction] = net->segments ? run_segments(net, input, &w, &s, direction == 1)
                                       : run_steps(net->cell, input, &w, &s, direction == 1);
    last_h[position] = s.h;
    last_c[position] = s.c;
  }
  return net->directions == 1 ? outputs[0] : wk_cat(WK_TENSORS(outputs[0], outputs[1]), -1);
}

/* `arg` points at hx. */
static network read_network(const wk_call *call, const wk_value *arg) {
  return (network){.cell = (wk_cell)call->op->variant,
                   .params = arg[1].tensors,
                   .has_biases = arg[2].integer,
                   .layers = arg[3].integer,
                   .dropout = arg[4].real,
                   .training = arg[5].integer,
                   .directions = arg[6].integer ? 2 : 1};
}

static wk_tensor *run_network(wk_call *call, const network *net, wk_value hx, int64_t batch, bool batch_first) {
  wk_tensor *output = call->arg[0].tensor;
  if (!check_network(net)) return NULL;
  weights w = weights_at(net, 0);
  if (!check_weights(net->cell, &w, output)) return NULL;
  int count = (int)(net->layers * net->directions);
  state first = first_state(net->cell, hx, &w, output, WK_INTS(count, batch));
  wk_tensor **last = first.h ? wk_scratch(2 * (size_t)count, sizeof(wk_tensor *)) : NULL;
  if (!last) return NULL;

  if (batch_first) output = wk_contiguous(wk_transpose(output, 0, 1));
  for (int64_t layer = 0; layer < net->layers; layer++) {
    if (layer > 0 && net->training && net->dropout > 0) output = WK_CALL(dropout, output, net->dropout, true);
    output = run_layer(net, layer, output, first, last, last + count);
    if (!output) return NULL;
  }
  if (batch_first) output = wk_transpose(output, 0, 1);
  wk_tensor *h = wk_stack(((wk_tensors){last, count}));
  if (net->cell != WK_LSTM_CELL) return wk_return(call, output, h);
  return wk_return(call, output, h, wk_stack(((wk_tensors){last + count, count})));
}

static wk_tensor *run_padded(wk_call *call) {
  const wk_tensor *input = call->arg[0].tensor;
  network net = read_network(call, call->arg + 1);
  bool batch_first = call->arg[8].integer;
  if (!wk_check_ndim(input, 3, 3)) return NULL;
  if (input->sizes[batch_first] == 0)
    return wk_fail_tensor(input, WK_SHAPE_ERROR, "Expected at least one step but got shape %s", wk_shape_text(input));
  return run_network(call, &net, call->arg[1], input->sizes[!batch_first], batch_first);
}

static wk_tensor *run_packed(wk_call *call) {
  const wk_tensor *data = call->arg[0].tensor;
  wk_ints sizes = call->arg[1].ints;
  network net = read_network(call, call->arg + 2);
  segment *segments = wk_check_ndim(data, 2, 2) ? wk_scratch((size_t)sizes.count + 1, sizeof(segment)) : NULL;
  if (!segments) return NULL;
  int64_t rows = 0;
  bool valid = sizes.count > 0;
  for (int t = 0; valid && t < sizes.count; t++) {
    valid = sizes.at[t] > 0 && sizes.at[t] <= data->sizes[0] - rows && (t == 0 || sizes.at[t] <= sizes.at[t - 1]);
    if (t == 0 || sizes.at[t] != sizes.at[t - 1]) segments[net.segment_count++] = (segment){rows, 0, sizes.at[t]};
    segments[net.segment_count - 1].steps++;
    rows += sizes.at[t];
  }
  if (!valid || rows != data->sizes[0])
    return wk_fail_parameter("batch_sizes", WK_VALUE_ERROR,
                             "Expected positive sizes that never rise and add up to %" PRId64, data->sizes[0]);
  net.segments = segments;
  return run_network(call, &net, call->arg[2], sizes.at[0], false);
}

#define NETWORK_OPTIONS                                                                                                \
  " hx=None, Tensors params=None, bool has_biases=true, int num_layers=1, float dropout=0, bool train=false, "         \
  "bool bidirectional=false"

#define NETWORK(name, State, results, cell, text)                                                                      \
  WK_OPERATOR(name, "Tensor input, " State NETWORK_OPTIONS ", bool batch_first=false -> Tensor output, " results,      \
              .run = run_padded, .variant = (cell), .autocast = WK_LOWERED,                                            \
              .doc = "Layers of " text " over a batch of sequences.")                                                  \
  WK_OPERATOR(name##_packed, "Tensor data, ints batch_sizes, " State NETWORK_OPTIONS " -> Tensor output, " results,    \
              .names = #name, .run = run_packed, .variant = (cell), .autocast = WK_LOWERED,                            \
              .doc = "The same over a packed batch.")

NETWORK(lstm, "Tensors", "Tensor h, Tensor c", WK_LSTM_CELL, "long short-term memory")
NETWORK(gru, "Tensor", "Tensor h", WK_GRU_CELL, "gated recurrent units")
NETWORK(rnn_tanh, "Tensor", "Tensor h", WK_TANH_CELL, "plain recurrence with tanh")
NETWORK(rnn_relu, "Tensor", "Tensor h", WK_RELU_CELL, "plain recurrence with relu")
