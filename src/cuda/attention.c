/* Attention. A few queries, as in decoding, take one fused kernel, and many are offered to cuDNN. What it declines is
   two matrix products around a masked softmax, a slice of the queries at a time so that the scores' memory is bounded.
 */
#include "cuda/cudnn.h"

enum { FEW_QUERIES = 8, SLICE_SCORES = 1 << 26, SMALLEST_SLICE = 64 };

static wk_cuda_heads heads_of(const wk_tensor *tensor) {
  wk_cuda_heads heads = {.data = wk_cuda_data(tensor)};
  for (int d = 0; heads.data && d < 4; d++) {
    int own = d - (4 - tensor->ndim);
    heads.strides[d] = own >= 0 && tensor->sizes[own] > 1 ? tensor->strides[own] : 0;
  }
  return heads;
}

static bool attend_fused(wk_gpu *gpu, const wk_cuda_attention *a, const wk_tensor *k) {
  int width = wk_cuda_width(wk_element_size(k));
  int64_t steps = a->depth | a->k.strides[0] | a->k.strides[1] | a->k.strides[2];
  if (steps & (width - 1) || !wk_cuda_is_aligned(k, width)) width = 1;
  wk_cuda_variant variant = {.program = WK_CUDA_ATTEND, .width = (uint8_t)width, .types = {k->dtype}};
  return wk_cuda_launch(gpu, &variant, (wk_cuda_grid){a->batch * a->heads * a->queries, 1, WK_CUDA_ATTENTION_BLOCK, 1},
                        a);
}

/* Some rows of tensor[b, h, rows, columns], as [b, h / group, group, count, columns]. */
static wk_tensor *grouped_rows(const wk_tensor *tensor, int64_t group, int64_t first, int64_t count) {
  const int64_t *sizes = tensor->sizes, *strides = tensor->strides;
  return wk_tensor_over(tensor->storage, tensor->dtype, WK_INTS(sizes[0], sizes[1] / group, group, count, sizes[3]),
                        WK_INTS(strides[0], strides[1] * group, strides[1], strides[2], strides[3]),
                        tensor->offset + first * strides[2]);
}

static wk_tensor *transposed(const wk_tensor *t) {
  return t ? wk_tensor_over(
                 t->storage, t->dtype, WK_INTS(t->sizes[0], t->sizes[1], t->sizes[2], t->sizes[4], t->sizes[3]),
                 WK_INTS(t->strides[0], t->strides[1], t->strides[2], t->strides[4], t->strides[3]), t->offset)
           : NULL;
}

static bool attend_slice(wk_gpu *gpu, const wk_launch *launch, wk_cuda_attention a, int64_t first, int64_t count) {
  wk_tensor *const *in = launch->inputs.at;
  wk_dtype dtype = launch->dtype;
  a.first_query = first;
  a.queries = count;
  /* No query here sees a later key. The tensor cores like a multiple of 8. */
  if (a.causal) a.keys = wk_cuda_least(a.keys, wk_cuda_groups(first + count, 8) * 8);
  if (a.mask.data) a.mask.data = (char *)a.mask.data + first * a.mask.strides[2] * wk_dtypes[dtype].size;

  wk_ints shape = WK_INTS(a.batch, a.heads / a.group, a.group, count, a.keys);
  wk_tensor *scores = wk_tensor_new(shape, wk_dtypes[dtype].compute, gpu->device);
  wk_tensor *weights = wk_tensor_new(shape, dtype, gpu->device);
  if (!weights || !wk_cuda_multiply(gpu, scores, grouped_rows(in[0], a.group, first, count),
                                    transposed(grouped_rows(in[1], 1, 0, a.keys)), a.scale))
    return false;

  a.q.data = wk_data(scores);
  a.out.data = wk_data(weights);
  int width = wk_cuda_width(wk_element_size(weights));
  wk_cuda_variant variant = {
      .program = WK_CUDA_ATTENTION_WEIGHTS, .width = (uint8_t)(a.keys % width ? 1 : width), .types = {dtype}};
  if (!wk_cuda_launch(gpu, &variant, wk_cuda_row_grid(a.batch * a.heads * count, a.keys), &a)) return false;

  wk_tensor *out = grouped_rows(launch->outputs.at[0], a.group, first, count);
  wk_tensor *sums = !out || out->contiguous ? out : wk_tensor_new(wk_shape(out), dtype, gpu->device);
  sums = wk_cuda_multiply(gpu, sums, weights, grouped_rows(in[2], 1, 0, a.keys), 1);
  return wk_cuda_finish(gpu, out, sums, WK_NONE, WK_NONE, WK_NO_ACTIVATION);
}

bool wk_cuda_attend(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *q = launch->inputs.at[0], *k = launch->inputs.at[1];
  wk_cuda_attention a = {.out = heads_of(out),
                         .q = heads_of(q),
                         .k = heads_of(k),
                         .v = heads_of(launch->inputs.at[2]),
                         .mask = heads_of(launch->inputs.at[3]),
                         .batch = q->sizes[0],
                         .heads = q->sizes[1],
                         .group = q->sizes[1] / k->sizes[1],
                         .queries = q->sizes[2],
                         .keys = k->sizes[2],
                         .depth = q->sizes[3],
                         .value_depth = out->sizes[3],
                         .scale = launch->reals.at[0],
                         .causal = launch->ints.at[0]};
  if (a.keys == 0) return wk_cuda_assign(gpu, out, wk_number(0));
  if (a.queries <= FEW_QUERIES && wk_cuda_most(a.depth, a.value_depth) <= WK_CUDA_ATTENTION_DEPTH)
    return attend_fused(gpu, &a, k);
  wk_scope offer = wk_scope_open();
  wk_cuda_outcome outcome = wk_cudnn_attend(gpu, launch);
  wk_scope_close(offer, NULL);
  if (outcome != WK_CUDA_DECLINED) return outcome == WK_CUDA_QUEUED;

  int64_t slice = wk_cuda_most(SLICE_SCORES / a.batch / a.heads / a.keys / SMALLEST_SLICE, 1) * SMALLEST_SLICE;
  bool queued = true;
  for (int64_t first = 0; queued && first < a.queries; first += slice) {
    wk_scope scope = wk_scope_open();
    queued = attend_slice(gpu, launch, a, first, wk_cuda_least(slice, a.queries - first));
    wk_scope_close(scope, NULL);
  }
  return queued;
}
