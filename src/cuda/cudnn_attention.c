/* Attention as one of cuDNN's flash kernels. cuDNN compiles one for each shape, so lengths are padded to a few sizes,
   and the batch goes in pieces that are powers of two. */
#include <math.h>

#include "cuda/cudnn.h"

enum {
  OLDEST_CUDNN = 91900,
  OLDEST_CARD = 8,
  TILE = 128,
  LENGTHS_PER_DOUBLING = 4,
  FEWEST_SCORES = 1 << 20, /* below which a plan would hardly earn its making */
  MOST_DEPTH = 128,
  MOST_BLOCKS = 1 << 15, /* along the batch, and along the heads */
  PACK = WK_CUDNN_ALIGNMENT / 2
};

/* cuDNN does not say what becomes of a row whose mask is all minus infinity, or of a mask so low that scaling it
   overflows or rounds coarsely, so it is shown neither. A key far below its row's peak is hidden outright, a row that
   lies far down is lifted by its peak, and one that sees no key is blanked afterwards. Lifting must not bring back
   scores that every other path loses in adding so low a mask, so the queries of such rows are muted. */
const wk_kernel wk_cuda_mask_kernels[WK_MASK_KERNELS] = {
    [WK_MASK_PEAK] = {.name = "mask_peak", .source = "x > y || x != x ? x : y", .dtypes = 1U << WK_FLOAT32},
    [WK_MASK_LIFT] = {.name = "mask_lift",
                      .source = "x - y < -1e6F ? -INFINITY : y < -1e4F ? (x == y ? 0 : x - y) : x",
                      .dtypes = 1U << WK_FLOAT32},
    [WK_MASK_MUTE] = {.name = "mask_mute", .source = "y < -5e7F ? x * 0 : x", .dtypes = 1U << WK_FLOAT32},
    [WK_MASK_BLANK] = {.name = "mask_blank", .source = "y == -INFINITY ? 0 : x", .dtypes = 1U << WK_FLOAT32}};

/* The graph's values. Those that are inside the kernel follow. */
enum { QUERY = 1, KEY, VALUE, OUT, BIAS, SCALE, HIDDEN, FIRST_INSIDE };

static wk_cudnn_value packed_value(int place, int type, const int64_t *sizes, int64_t columns) {
  return (wk_cudnn_value){place,
                          type,
                          {sizes[0], sizes[1], sizes[2], columns},
                          {sizes[1] * sizes[2] * columns, sizes[2] * columns, columns, 1}};
}

/* A dimension of size 1 may have any stride in wick, but not in cuDNN. */
static wk_cudnn_value value_of(const wk_tensor *tensor) {
  wk_cudnn_value value =
      packed_value(WK_CUDNN_IN_MEMORY, wk_cudnn_types[tensor->dtype], tensor->sizes, tensor->sizes[3]);
  for (int d = 0; d < 4; d++)
    if (tensor->sizes[d] > 1) value.strides[d] = tensor->strides[d];
  return value;
}

static wk_cudnn_value transposed(wk_cudnn_value v) {
  return (wk_cudnn_value){v.place,
                          v.type,
                          {v.sizes[0], v.sizes[1], v.sizes[3], v.sizes[2]},
                          {v.strides[0], v.strides[1], v.strides[3], v.strides[2]}};
}

/* Appends a step, and gives the index of its result, which has a row for each query. */
static int add_step(wk_cudnn_graph *g, int type, wk_cudnn_step step) {
  int place = 0;
  while (g->steps[place].kind != WK_CUDNN_END) place++;
  if (!step.out) {
    int64_t columns = step.kind == WK_CUDNN_PRODUCT     ? g->values[step.in[1]].sizes[3]
                      : step.kind == WK_CUDNN_REDUCTION ? 1
                                                        : g->values[step.in[0]].sizes[3];
    step.out = FIRST_INSIDE + place;
    g->values[step.out] = packed_value(WK_CUDNN_INSIDE, type, g->values[QUERY].sizes, columns);
  }
  g->steps[place] = step;
  return step.out;
}

#define STEP(type, kind, mode, ...) add_step(g, type, (wk_cudnn_step){WK_CUDNN_##kind, mode, .in = __VA_ARGS__})
#define MAP(mode, ...) STEP(CUDNN_DATA_FLOAT, MAP, CUDNN_POINTWISE_##mode, {__VA_ARGS__})

/* cuDNN knows attention by this very pattern, down to the log of the sum, which nothing reads. */
static void describe(wk_cudnn_graph *g, wk_tensor *const *tensors, bool causal) {
  const wk_cudnn_value number = {WK_CUDNN_NUMBER, CUDNN_DATA_FLOAT, {1, 1, 1, 1}, {1, 1, 1, 1}};
  for (int i = QUERY; i <= BIAS; i++)
    if (tensors[i] != WK_NONE) g->values[i] = value_of(tensors[i]);
  g->values[KEY] = transposed(g->values[KEY]);
  g->values[SCALE] = number;
  /* A bias may have one batch or one head, but must have every row. */
  if (tensors[BIAS] != WK_NONE && tensors[BIAS]->sizes[2] == 1) {
    g->values[BIAS].sizes[2] = tensors[QUERY]->sizes[2];
    g->values[BIAS].strides[2] = 0;
  }

  int scores = STEP(CUDNN_DATA_FLOAT, PRODUCT, 0, {QUERY, KEY});
  scores = MAP(MUL, scores, SCALE);
  if (tensors[BIAS] != WK_NONE) scores = MAP(ADD, scores, BIAS);
  if (causal) {
    g->values[HIDDEN] = number;
    int row = STEP(CUDNN_DATA_INT32, MAP, CUDNN_POINTWISE_GEN_INDEX, {scores}, .axis = 2);
    int column = STEP(CUDNN_DATA_INT32, MAP, CUDNN_POINTWISE_GEN_INDEX, {scores}, .axis = 3);
    int seen = STEP(CUDNN_DATA_BOOLEAN, MAP, CUDNN_POINTWISE_CMP_GE, {row, column});
    scores = MAP(BINARY_SELECT, scores, HIDDEN, seen);
  }
  int largest = STEP(CUDNN_DATA_FLOAT, REDUCTION, CUDNN_REDUCE_TENSOR_MAX, {scores});
  int shifted = MAP(SUB, scores, largest), powers = MAP(EXP, shifted);
  int total = STEP(CUDNN_DATA_FLOAT, REDUCTION, CUDNN_REDUCE_TENSOR_ADD, {powers});
  int logarithm = MAP(LOG, total);
  MAP(ADD, largest, logarithm);
  int weights = STEP(g->values[VALUE].type, MAP, CUDNN_POINTWISE_DIV, {powers, total});
  STEP(0, PRODUCT, 0, {weights, VALUE}, .out = OUT);
}

static int64_t padded_length(int64_t length) {
  int64_t unit = wk_cuda_most(wk_cuda_power_below(length, (int64_t)1 << 62) / LENGTHS_PER_DOUBLING, TILE);
  return wk_cuda_groups(length, unit) * unit;
}

static wk_tensor *part(const wk_tensor *tensor, int dim, int64_t first, int64_t end) {
  if (!tensor) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(tensor));
  shape.at[dim] = end - first;
  int64_t offset = tensor->offset + (first < end ? first * tensor->strides[dim] : 0);
  return wk_tensor_over(tensor->storage, tensor->dtype, wk_list(&shape), wk_strides(tensor), offset);
}

static wk_tensor *new_rows(const wk_tensor *like, int64_t rows, int64_t columns) {
  return wk_tensor_new(WK_INTS(like->sizes[0], like->sizes[1], rows, columns), like->dtype, like->device);
}

/* cuDNN does not check this, and reads the wrong memory. */
static bool is_usable(const wk_tensor *tensor, int64_t rows) {
  for (int d = 0; d < 3; d++)
    if (tensor->sizes[d] > 1 && (tensor->strides[d] <= 0 || tensor->strides[d] % PACK)) return false;
  return tensor->sizes[2] == rows && tensor->strides[3] == 1 && wk_cuda_is_aligned(tensor, PACK);
}

/* A packed tensor that has zeros for the rows that `like` lacks. */
static wk_tensor *new_padded(wk_gpu *gpu, const wk_tensor *like, int64_t rows) {
  wk_tensor *fresh = new_rows(like, rows, like->sizes[3]);
  return wk_cuda_assign(gpu, part(fresh, 2, like->sizes[2], rows), wk_number(0)) ? fresh : NULL;
}

static wk_tensor *padded(wk_gpu *gpu, wk_tensor *tensor, int64_t rows) {
  if (!tensor || is_usable(tensor, rows)) return tensor;
  wk_tensor *copy = new_padded(gpu, tensor, rows);
  return wk_cuda_assign(gpu, part(copy, 2, 0, tensor->sizes[2]), tensor) ? copy : NULL;
}

static bool apply(wk_gpu *gpu, wk_cuda_routine *routine, int kernel, wk_tensor *out, wk_tensors inputs) {
  for (int i = 0; i < inputs.count; i++)
    if (!inputs.at[i]) return false;
  return out && routine(gpu, &(wk_launch){.kernel = &wk_cuda_mask_kernels[kernel],
                                          .dtype = WK_FLOAT32,
                                          .outputs = WK_TENSORS(out),
                                          .inputs = inputs});
}

/* The mask with one of each thing that it repeats, but for the keys. */
static wk_tensor *unexpanded(wk_tensor *mask) {
  for (int d = 0; mask && d < 3; d++)
    if (mask->strides[d] == 0) mask = part(mask, d, 0, 1);
  return mask;
}

static wk_tensor *peaks_of(wk_gpu *gpu, wk_tensor *mask) {
  wk_tensor *peaks = mask ? new_rows(mask, mask->sizes[2], 1) : NULL;
  return apply(gpu, wk_cuda_reduce, WK_MASK_PEAK, peaks, WK_TENSORS(mask)) ? peaks : NULL;
}

/* No mask of float16 is low enough to mute any. */
static wk_tensor *queries_of(wk_gpu *gpu, wk_tensor *q, wk_tensor *peaks, int64_t rows) {
  if (peaks == WK_NONE || q->dtype == WK_FLOAT16) return padded(gpu, q, rows);
  wk_tensor *copy = new_padded(gpu, q, rows);
  return apply(gpu, wk_cuda_map, WK_MASK_MUTE, part(copy, 2, 0, q->sizes[2]), WK_TENSORS(q, peaks)) ? copy : NULL;
}

/* The mask if there is one, over the padded lengths, with the padding's keys hidden. */
static wk_tensor *bias_of(wk_gpu *gpu, wk_tensor *mask, wk_tensor *peaks, wk_tensor *const *tensors, int64_t keys) {
  int64_t rows = mask != WK_NONE && mask->sizes[2] > 1 ? tensors[QUERY]->sizes[2] : 1, columns = tensors[KEY]->sizes[2];
  int64_t given = mask == WK_NONE ? 0 : mask->sizes[2];
  wk_tensor *bias = mask == WK_NONE ? wk_tensor_new(WK_INTS(1, 1, 1, columns), tensors[KEY]->dtype, gpu->device)
                                    : new_rows(mask, rows, columns);
  wk_tensor *real = part(bias, 3, 0, keys);
  bool queued = wk_cuda_assign(gpu, part(bias, 3, keys, columns), wk_number(-INFINITY)) &&
                wk_cuda_assign(gpu, part(real, 2, given, rows), wk_number(0)) &&
                (!given || apply(gpu, wk_cuda_map, WK_MASK_LIFT, part(real, 2, 0, given), WK_TENSORS(mask, peaks)));
  return queued ? bias : NULL;
}

static bool has_small_span(const wk_tensor *tensor) {
  int64_t span = 0;
  for (int d = 0; tensor != WK_NONE && d < 4; d++) span += (tensor->sizes[d] - 1) * tensor->strides[d];
  return span < INT32_MAX;
}

static wk_cuda_outcome run_piece(wk_gpu *gpu, const wk_launch *launch, wk_tensor *const *tensors, int64_t first,
                                 int64_t end) {
  float scale = (float)launch->reals.at[0], hidden = -INFINITY;
  void *data[WK_CUDNN_VALUES] = {[SCALE] = &scale, [HIDDEN] = &hidden};
  wk_tensor *pieces[FIRST_INSIDE];
  for (int i = QUERY; i <= BIAS; i++) {
    pieces[i] = tensors[i] == WK_NONE || tensors[i]->sizes[0] == 1 ? tensors[i] : part(tensors[i], 0, first, end);
    if (!pieces[i]) return WK_CUDA_FAILED;
    if (!has_small_span(pieces[i])) return WK_CUDA_DECLINED;
    data[i] = wk_cuda_data(pieces[i]);
  }
  wk_cudnn_graph graph = {0};
  describe(&graph, pieces, launch->ints.at[0]);
  return wk_cudnn_run(gpu, &graph, data);
}

static bool suits(const wk_gpu *gpu, const wk_launch *launch, int64_t keys) {
  const int64_t *q = launch->inputs.at[0]->sizes, value_depth = launch->inputs.at[2]->sizes[3];
  float scale = (float)launch->reals.at[0];
  return wk_is_half(launch->dtype) && wk_cuda_least(q[2], keys) > TILE / 2 &&
         q[0] * q[1] * q[2] >= FEWEST_SCORES / keys && q[1] <= MOST_BLOCKS &&
         wk_cuda_most(q[3], value_depth) <= MOST_DEPTH && (q[3] | value_depth) % PACK == 0 && isnormal(scale) &&
         scale > 0 && gpu->properties.major >= OLDEST_CARD && wk_cuda_has(WK_CUDNN) &&
         wk_nv.cudnnGetVersion() >= OLDEST_CUDNN;
}

wk_cuda_outcome wk_cudnn_attend(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *const *in = launch->inputs.at, *out = launch->outputs.at[0], *mask = in[3], *peaks = WK_NONE;
  bool causal = launch->ints.at[0];
  int64_t queries = in[0]->sizes[2], keys = causal ? wk_cuda_least(in[1]->sizes[2], queries) : in[1]->sizes[2];
  if (!suits(gpu, launch, keys)) return WK_CUDA_DECLINED;

  if (mask != WK_NONE && !(peaks = peaks_of(gpu, mask = unexpanded(part(mask, 3, 0, keys))))) return WK_CUDA_FAILED;
  int64_t rows = padded_length(queries), columns = padded_length(keys);
  wk_tensor *tensors[FIRST_INSIDE] = {[BIAS] = WK_NONE};
  if (!(tensors[QUERY] = queries_of(gpu, in[0], peaks, rows)) ||
      !(tensors[KEY] = padded(gpu, part(in[1], 2, 0, keys), columns)) ||
      !(tensors[VALUE] = padded(gpu, part(in[2], 2, 0, keys), columns)) ||
      !(tensors[OUT] = is_usable(out, rows) ? out : new_rows(out, rows, out->sizes[3])))
    return WK_CUDA_FAILED;
  bool sees_padding = columns > keys && (!causal || queries > keys);
  if ((mask != WK_NONE || sees_padding) && !(tensors[BIAS] = bias_of(gpu, mask, peaks, tensors, keys)))
    return WK_CUDA_FAILED;

  for (int64_t first = 0, count; first < out->sizes[0]; first += count) {
    count = wk_cuda_power_below(out->sizes[0] - first, MOST_BLOCKS);
    wk_cuda_outcome outcome = run_piece(gpu, launch, tensors, first, first + count);
    if (outcome != WK_CUDA_QUEUED) return outcome;
  }

  wk_tensor *sums = tensors[OUT] == out ? out : part(tensors[OUT], 2, 0, queries);
  bool queued = mask != WK_NONE ? apply(gpu, wk_cuda_map, WK_MASK_BLANK, out, WK_TENSORS(sums, peaks))
                                : wk_cuda_finish(gpu, out, sums, WK_NONE, WK_NONE, WK_NO_ACTIVATION) != NULL;
  return queued ? WK_CUDA_QUEUED : WK_CUDA_FAILED;
}
