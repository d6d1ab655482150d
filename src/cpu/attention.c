/* WK_ATTENTION and its gradient. A few queries at a time meet all the keys, so their weights never leave the cache. */
#include "core/scalar/fold.h"
#include "core/workspace.h"
#include "cpu/cpu.h"
#include "cpu/isa.h"
#include "cpu/pool.h"
#include "cpu/products.h"

enum {
  LANES = 16, /* rows of weights are padded to whole vectors, as a scalar exp costs as much as one */
  MOST_QUERIES = 96,
  CAUSAL_QUERIES = 48, /* smaller blocks follow the diagonal more closely */
  FEWEST_QUERIES = 24,
  CACHED_WEIGHTS = 64 * 1024,
};

typedef struct job {
  const wk_tensor *q, *k, *v, *mask, *out_grad;
  wk_tensor *const *outputs;
  bool causal;
  double scale;
  int64_t heads, group; /* `group` heads of queries share one of keys */
  int64_t queries, keys, width, value_width;
  int64_t step, blocks; /* queries in a block, and blocks in a head */
  int64_t stride;       /* of a row of weights */
  float *space;
  int64_t own_floats; /* of each worker's space, which is followed by the matrix product's */
} job;

/* Some consecutive queries of one head. */
typedef struct block {
  int64_t batch, head, first, rows;
  int64_t keys; /* that any of them sees */
  float *weights, *spare;
  void *gemm_space;
} block;

#define GREATER(x, y) ((x) > (y) ? (x) : (y))

/* Softmax of the first `seen` scores, and zeros up to n. A query that sees nothing gets no weight. */
WK_CLONED(weigh, (float *x, int64_t seen, int64_t n), {
  typedef float T;
  T top, sum;
  const int64_t padded = wk_pieces(seen, LANES) * LANES;
  WK_EACH_VECTOR_LANE (i, LANES)
    x[padded - LANES + i] = padded - LANES + i < seen ? x[padded - LANES + i] : -WK_INFINITY;
  WK_FOLD_OVER(top, GREATER, i, padded, x[i]);
  if (top == -WK_INFINITY) top = 0;
  WK_EACH_VECTOR_LANE (i, padded) x[i] = wk_math_exp(x[i] - top);
  WK_SUM_OVER(sum, i, padded, x[i]);
  const T scale = sum == 0 ? 0 : 1 / sum;
  WK_EACH_VECTOR_LANE (i, padded) x[i] *= scale;
  for (int64_t i = padded; i < n; i++) x[i] = 0;
})

/* Turns the gradient of a row of weights into that of its scores. */
WK_CLONED(unweigh, (float *grad, const float *weights, int64_t n), {
  typedef float T;
  T mean;
  WK_SUM_OVER(mean, i, n, grad[i] * weights[i]);
  WK_EACH_VECTOR_LANE (i, n) grad[i] = weights[i] * (grad[i] - mean);
})

static void (*const weigh[])(float *, int64_t, int64_t) = WK_CLONES(weigh);
static void (*const unweigh[])(float *, const float *, int64_t) = WK_CLONES(unweigh);

static wk_matrix rows_of(const wk_tensor *tensor, int64_t batch, int64_t head, int64_t first) {
  int64_t offset = batch * tensor->strides[0] + head * tensor->strides[1] + first * tensor->strides[2];
  return (wk_matrix){(char *)wk_data(tensor) + offset * wk_element_size(tensor), tensor->strides[2],
                     tensor->sizes[3] > 1 ? tensor->strides[3] : 1};
}

static wk_matrix own_rows(const wk_tensor *tensor, const block *b) {
  return rows_of(tensor, b->batch, b->head, b->first);
}

static wk_matrix shared_rows(const job *j, const wk_tensor *tensor, const block *b) {
  return rows_of(tensor, b->batch, b->head / j->group, 0);
}

static wk_matrix turned(wk_matrix matrix) { return (wk_matrix){matrix.data, matrix.column_stride, matrix.row_stride}; }

static wk_matrix convert(wk_matrix to, wk_dtype to_dtype, wk_matrix from, wk_dtype from_dtype, int64_t rows,
                         int64_t columns) {
  wk_convert_loop *loop = wk_cpu_converter(to_dtype, from_dtype);
  for (int64_t i = 0; i < rows; i++)
    loop(columns, (char *)to.data + i * to.row_stride * wk_dtypes[to_dtype].size, 1,
         (const char *)from.data + i * from.row_stride * wk_dtypes[from_dtype].size, from.column_stride);
  return to;
}

/* out = a b, with any other fields as given. b is the only operand that may be of halves. */
static void multiply(const job *j, const block *b, wk_matrix out, wk_gemm gemm) {
  gemm.dtype = WK_FLOAT32;
  gemm.b_half = wk_is_half(j->q->dtype) ? j->q->dtype : 0;
  gemm.out = (void *)out.data;
  gemm.out_stride = out.row_stride;
  gemm.beta = 1;
  wk_gemm_run(&gemm, b->gemm_space);
}

static bool is_hidden(const job *j, wk_matrix mask, int64_t row, int64_t key) {
  int64_t at = row * mask.row_stride + key * mask.column_stride;
  if (j->mask->dtype == WK_FLOAT32) return ((const float *)mask.data)[at] == -WK_INFINITY;
  return ((const uint16_t *)mask.data)[at] == (j->mask->dtype == WK_FLOAT16 ? 0xFC00 : 0xFF80); /* minus infinity */
}

/* Leaves out the last keys where the mask hides them from all, as it does padding and the unused part of a cache. */
static int64_t unmasked_keys(const job *j, const block *b) {
  wk_matrix mask = own_rows(j->mask, b);
  int64_t seen = 1;
  for (int64_t row = mask.row_stride ? b->rows - 1 : 0; row >= 0; row--) {
    int64_t end = j->keys;
    while (end > seen && is_hidden(j, mask, row, end - 1)) end--;
    seen = end;
  }
  return seen;
}

static block block_at(const job *j, int64_t head, int64_t index, int worker) {
  block b = {.batch = head / j->heads, .head = head % j->heads, .first = index * j->step};
  b.rows = wk_least(j->step, j->queries - b.first);
  b.keys = j->causal ? wk_least(j->keys, b.first + b.rows) : j->mask != WK_NONE ? unmasked_keys(j, &b) : j->keys;
  b.weights = j->space + worker * (j->own_floats + WK_GEMM_SPACE / (int64_t)sizeof(float));
  b.spare = b.weights + j->step * j->stride;
  b.gemm_space = b.weights + j->own_floats;
  return b;
}

static wk_matrix compute_weights(const job *j, const block *b) {
  wk_dtype dtype = j->q->dtype;
  wk_matrix weights = {b->weights, j->stride, 1}, q = own_rows(j->q, b);
  wk_matrix mask = j->mask == WK_NONE ? (wk_matrix){0} : own_rows(j->mask, b);
  if (dtype != WK_FLOAT32) {
    q = convert((wk_matrix){b->spare, j->width, 1}, WK_FLOAT32, q, dtype, b->rows, j->width);
    if (mask.data) mask = convert(weights, WK_FLOAT32, mask, dtype, b->rows, b->keys);
  }
  multiply(j, b, weights,
           (wk_gemm){.m = b->rows,
                     .n = b->keys,
                     .k = j->width,
                     .alpha = j->scale,
                     .a = q,
                     .b = turned(shared_rows(j, j->k, b)),
                     .addend = mask});
  for (int64_t i = 0; i < b->rows; i++)
    weigh[wk_cpu_isa](b->weights + i * j->stride, j->causal ? wk_least(b->keys, b->first + i + 1) : b->keys, b->keys);
  return weights;
}

static void attend(void *context, int64_t first, int64_t end, int worker) {
  const job *j = context;
  wk_dtype dtype = j->q->dtype;
  for (int64_t item = first; item < end; item++) {
    block b = block_at(j, item / j->blocks, item % j->blocks, worker);
    wk_matrix weights = compute_weights(j, &b), out = own_rows(j->outputs[0], &b);
    wk_matrix wide = dtype == WK_FLOAT32 ? out : (wk_matrix){b.spare, j->value_width, 1};
    multiply(
        j, &b, wide,
        (wk_gemm){
            .m = b.rows, .n = j->value_width, .k = b.keys, .alpha = 1, .a = weights, .b = shared_rows(j, j->v, &b)});
    if (dtype != WK_FLOAT32) convert(out, dtype, wide, WK_FLOAT32, b.rows, j->value_width);
  }
}

static void attend_backward_block(const job *j, const block *b) {
  wk_matrix weights = compute_weights(j, b), out_grad = own_rows(j->out_grad, b), grad = {b->spare, j->stride, 1};
  wk_matrix k_grad = shared_rows(j, j->outputs[1], b), v_grad = shared_rows(j, j->outputs[2], b);
  int64_t rows = b->rows, keys = b->keys, e = j->width, ev = j->value_width;
  multiply(j, b, v_grad,
           (wk_gemm){.m = keys, .n = ev, .k = rows, .alpha = 1, .a = turned(weights), .b = out_grad, .addend = v_grad});
  multiply(j, b, grad,
           (wk_gemm){.m = rows, .n = keys, .k = ev, .alpha = 1, .a = out_grad, .b = turned(shared_rows(j, j->v, b))});
  for (int64_t i = 0; i < rows; i++) unweigh[wk_cpu_isa](b->spare + i * j->stride, b->weights + i * j->stride, keys);
  multiply(j, b, own_rows(j->outputs[0], b),
           (wk_gemm){.m = rows, .n = e, .k = keys, .alpha = j->scale, .a = grad, .b = shared_rows(j, j->k, b)});
  multiply(j, b, k_grad,
           (wk_gemm){.m = keys,
                     .n = e,
                     .k = rows,
                     .alpha = j->scale,
                     .a = turned(grad),
                     .b = own_rows(j->q, b),
                     .addend = k_grad});
}

/* An item is a head of keys, so that one thread makes all the additions to its gradients. */
static void attend_backward(void *context, int64_t first, int64_t end, int worker) {
  const job *j = context;
  for (int output = 1; output <= 2; output++) {
    size_t head_bytes = (size_t)(j->keys * j->outputs[output]->sizes[3]) * sizeof(float);
    memset((char *)wk_data(j->outputs[output]) + (size_t)first * head_bytes, 0, (size_t)(end - first) * head_bytes);
  }
  for (int64_t head = first * j->group; head < end * j->group; head++)
    for (int64_t index = 0; index < j->blocks; index++) {
      block b = block_at(j, head, index, worker);
      attend_backward_block(j, &b);
    }
}

static bool run(const wk_launch *launch, bool backward) {
  wk_tensor *const *in = launch->inputs.at;
  job j = {.q = in[0],
           .k = in[1],
           .v = in[2],
           .mask = in[3],
           .out_grad = backward ? in[4] : NULL,
           .outputs = launch->outputs.at,
           .causal = launch->ints.at[0],
           .scale = launch->reals.at[0],
           .heads = in[0]->sizes[1],
           .group = in[0]->sizes[1] / in[1]->sizes[1],
           .queries = in[0]->sizes[2],
           .keys = in[1]->sizes[2],
           .width = in[0]->sizes[3],
           .value_width = in[2]->sizes[3]};
  j.stride = wk_pieces(j.keys, LANES) * LANES;
  int64_t most = j.causal && j.keys < 512 ? CAUSAL_QUERIES : MOST_QUERIES;
  j.blocks = wk_pieces(j.queries, wk_least(most, wk_most(FEWEST_QUERIES, CACHED_WEIGHTS / j.stride)));
  j.step = wk_pieces(wk_pieces(j.queries, j.blocks), WK_GEMM_ROWS) * WK_GEMM_ROWS;
  j.blocks = wk_pieces(j.queries, j.step);
  j.own_floats = j.step * (j.stride + wk_most(j.stride, wk_most(j.width, j.value_width)));
  wk_scope scope = wk_scope_open();
  j.space = wk_working_memory(wk_thread_count() * (j.own_floats * (int64_t)sizeof(float) + WK_GEMM_SPACE));
  if (!j.space) return false;

  int64_t heads = j.q->sizes[0] * j.heads, block_work = (j.step + 8) * j.stride * (j.width + j.value_width + 32);
  if (backward)
    wk_parallel(heads / j.group, wk_pieces(WK_PRODUCT_GRAIN / 4, block_work * j.blocks), attend_backward, &j);
  else
    wk_parallel(heads * j.blocks, wk_pieces(WK_PRODUCT_GRAIN / 2, block_work), attend, &j);
  wk_scope_close(scope, NULL);
  return true;
}

bool wk_cpu_attention(const wk_launch *launch) { return run(launch, false); }
bool wk_cpu_attention_backward(const wk_launch *launch) { return run(launch, true); }
