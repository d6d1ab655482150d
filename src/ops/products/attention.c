/* Scaled dot-product attention: composed for any device and any arguments, and fused where the device can. */
#include <math.h>

#include "core/routines.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(attention, "Attention")

typedef struct attention {
  wk_tensor *q, *k, *v;
  wk_tensor *mask; /* added to the scores, or WK_NONE */
  bool causal;
  double scale;
} attention;

static int64_t head_count(const wk_tensor *tensor) { return tensor->ndim > 2 ? wk_size(tensor, -3) : 1; }

/* Gives each head of the queries its own copy of the head that it shares. */
static wk_tensor *ungrouped(wk_tensor *shared, const wk_tensor *q) {
  int64_t heads = shared ? head_count(shared) : 1;
  if (heads == 1 || head_count(q) <= heads) return shared;
  wk_tensor *spread = wk_unsqueeze(shared, -3);
  if (!spread) return NULL;
  wk_dims shape = wk_dims_of(wk_shape(spread));
  shape.at[shape.count - 3] = head_count(q) / heads;
  return wk_flatten(wk_expand(spread, wk_list(&shape)), -4, -3);
}

/* A query that the mask hides every key from gets no weight, where softmax alone would give NaN. The causal
   mask takes q to start at `first_query`, which counts from 0. */
static wk_tensor *weights_of(attention a, int64_t first_query) {
  wk_tensor *scores =
      wk_matmul(wk_mul(wk_widened(a.q), a.scale), wk_transpose(wk_widened(ungrouped(a.k, a.q)), -2, -1));
  if (!scores || wk_size(scores, -1) == 0) return scores;
  if (a.causal) {
    wk_tensor *all = wk_ones(WK_INTS(wk_size(scores, -2), wk_size(scores, -1)), WK_BOOL, scores->device);
    return wk_softmax(wk_masked_fill(scores, wk_triu(all, 1 + first_query), -INFINITY), -1);
  }
  if (a.mask == WK_NONE) return wk_softmax(scores, -1);
  wk_tensor *blind = wk_all(wk_eq(a.mask, -INFINITY), -1, true);
  return wk_masked_fill(wk_softmax(wk_add(scores, wk_masked_fill(a.mask, blind, 0)), -1), blind, 0);
}

static wk_tensor *composed(attention a, double dropout) {
  wk_tensor *weights = weights_of(a, 0);
  if (dropout > 0) weights = WK_CALL(dropout, weights, dropout, true);
  return wk_cast(wk_matmul(weights, wk_widened(ungrouped(a.v, a.q))), a.q->dtype);
}

static attention attention_of(const wk_value *arg) {
  return (attention){arg[0].tensor, arg[1].tensor, arg[2].tensor, arg[3].tensor, arg[4].integer, arg[5].real};
}

static wk_tensor *adjacent(wk_tensor *tensor) {
  return !tensor || tensor->strides[3] == 1 ? tensor : wk_clone(tensor, WK_CONTIGUOUS_FORMAT);
}

static wk_tensor *launch(int routine, attention a, wk_tensors outputs, wk_tensor *out_grad) {
  if (!a.q || !a.k || !a.v) return NULL;
  if (a.mask != WK_NONE)
    a.mask = wk_expand(a.mask, WK_INTS(a.q->sizes[0], a.q->sizes[1], a.q->sizes[2], a.k->sizes[2]));
  wk_tensors inputs = WK_TENSORS(adjacent(a.q), adjacent(a.k), adjacent(a.v), a.mask, out_grad);
  inputs.count -= out_grad == WK_NONE;
  return WK_RUN(.routine = routine, .dtype = a.q->dtype, .outputs = outputs, .inputs = inputs,
                .ints = WK_INTS(a.causal), .reals = WK_REALS(a.scale));
}

static wk_tensor *fused_attention(wk_call *call) {
  attention a = attention_of(call->arg);
  wk_ints shape = WK_INTS(a.q->sizes[0], a.q->sizes[1], a.q->sizes[2], a.v->sizes[3]);
  return launch(WK_ATTENTION, a, WK_TENSORS(wk_tensor_new(shape, a.q->dtype, a.q->device)), WK_NONE);
}

static bool fused_gradients(wk_backward *b, attention a) {
  a = (attention){wk_widened(a.q), wk_widened(a.k), wk_widened(a.v), wk_widened(a.mask), a.causal, a.scale};
  if (!a.q) return false;
  for (int i = 0; i < 3; i++) b->memo[i] = wk_tensor_new_like(b->arg[i].tensor, a.q->dtype, WK_CONTIGUOUS_FORMAT);
  return launch(WK_ATTENTION_BACKWARD, a, (wk_tensors){b->memo, 3}, adjacent(wk_widened(b->grad[0])));
}

static wk_tensor *summed_over_group(wk_tensor *grad, const wk_tensor *shared) {
  if (!grad || grad->sizes[1] == shared->sizes[1]) return grad;
  return wk_sum(wk_reshape(grad, WK_INTS(grad->sizes[0], shared->sizes[1], -1, grad->sizes[2], grad->sizes[3])), 2);
}

/* Those of q, k, v and the mask. */
static bool composed_gradients(wk_tensor *of[4], attention a, int64_t first_query, wk_tensor *out_grad) {
  wk_tensor *weights = weights_of(a, first_query), *grad = wk_widened(out_grad);
  wk_tensor *weighted = wk_mul(weights, wk_matmul(grad, wk_transpose(wk_widened(ungrouped(a.v, a.q)), -2, -1)));
  wk_tensor *scores = of[3] = wk_sub(weighted, wk_mul(weights, wk_sum(weighted, -1, true)));
  of[0] = wk_mul(wk_matmul(scores, wk_widened(ungrouped(a.k, a.q))), a.scale);
  of[1] = summed_over_group(wk_mul(wk_matmul(wk_transpose(scores, -2, -1), wk_widened(a.q)), a.scale), a.k);
  of[2] = summed_over_group(wk_matmul(wk_transpose(weights, -2, -1), grad), a.v);
  return of[0] && of[1] && of[2];
}

static bool add_slice(wk_backward *b, attention a, int64_t first, int64_t count) {
  int64_t keys = a.causal && first + count < a.k->sizes[2] ? first + count : a.k->sizes[2];
  if (a.mask != WK_NONE && a.mask->ndim > 1 && wk_size(a.mask, -2) > 1) a.mask = wk_narrow(a.mask, -2, first, count);
  a.q = wk_narrow(a.q, 2, first, count);
  a.k = wk_narrow(a.k, 2, 0, keys);
  a.v = wk_narrow(a.v, 2, 0, keys);
  wk_tensor *of[4];
  return a.q && a.k && a.v && composed_gradients(of, a, first, wk_narrow(b->grad[0], 2, first, count)) &&
         wk_add_(wk_narrow(b->memo[0], 2, first, count), of[0]) && wk_add_(wk_narrow(b->memo[1], 2, 0, keys), of[1]) &&
         wk_add_(wk_narrow(b->memo[2], 2, 0, keys), of[2]);
}

/* A few queries at a time, so that memory grows with the length and not with its square. */
static bool sliced_gradients(wk_backward *b, attention a) {
  enum { SLICE = 128 };
  int64_t queries = a.q->sizes[2];
  if (queries <= SLICE) return composed_gradients(b->memo, a, 0, b->grad[0]);
  a.k = wk_widened(a.k);
  a.v = wk_widened(a.v);
  if (!a.k || !a.v) return false;
  for (int i = 0; i < 3; i++) b->memo[i] = wk_zeros(wk_shape(b->arg[i].tensor), a.k->dtype, a.k->device);
  bool ok = true;
  for (int64_t first = 0; ok && first < queries; first += SLICE) {
    wk_scope scope = wk_scope_open();
    ok = add_slice(b, a, first, SLICE < queries - first ? SLICE : queries - first);
    wk_scope_close(scope, NULL);
  }
  return ok;
}

static bool gradients(wk_backward *b, attention a) {
  if (wk_grad_enabled() || b->wanted & 1U << 3) return composed_gradients(b->memo, a, 0, b->grad[0]);
  bool fuses = wk_supports(a.q->device, WK_ATTENTION_BACKWARD, wk_dtypes[a.q->dtype].compute);
  return fuses ? fused_gradients(b, a) : sliced_gradients(b, a);
}

/* The weights are computed again, so that the graph holds nothing of the size of queries times keys. */
static wk_tensor *fused_attention_derivative(wk_backward *b, int argument) {
  return b->memo[0] || gradients(b, attention_of(b->arg)) ? b->memo[argument] : NULL;
}

WK_OPERATOR(fused_attention,
            "Tensor query, Tensor key, Tensor value, Tensor mask=None, bool causal=false, float scale=1", .names = "",
            .run = fused_attention, .derivative = fused_attention_derivative, .saves = "query key value mask",
            .doc = "Attention on four dimensions, as WK_ATTENTION takes them.")

static bool can_fuse(attention a) {
  if (a.q->ndim > 4 || a.k->ndim != a.q->ndim || a.q->numel == 0 || a.k->numel == 0 || a.v->numel == 0) return false;
  if (!wk_ints_equal((wk_ints){a.k->sizes, a.k->ndim - 1}, (wk_ints){a.v->sizes, a.v->ndim - 1})) return false;
  return (a.q->ndim < 4 || a.q->sizes[0] == a.k->sizes[0]) && head_count(a.q) % head_count(a.k) == 0 &&
         (a.mask == WK_NONE || a.mask->dtype == a.q->dtype) && wk_supports(a.q->device, WK_ATTENTION, a.q->dtype);
}

static wk_tensor *fused(attention a) {
  if (!a.q || !a.k || !a.v) return NULL;
  if (a.q->ndim == 4) return WK_CALL(fused_attention, a.q, a.k, a.v, a.mask, a.causal, a.scale);
  return wk_squeeze(
      fused((attention){wk_unsqueeze(a.q, 0), wk_unsqueeze(a.k, 0), wk_unsqueeze(a.v, 0), a.mask, a.causal, a.scale}),
      0);
}

/* Widens the batch dimensions by those of the keys or the values. */
static bool join_batch(wk_dims *batch, const wk_tensor *shared, const wk_tensor *q, bool grouped) {
  wk_dims own = wk_dims_of((wk_ints){shared->sizes, shared->ndim - 2});
  int64_t heads = head_count(q), shared_heads = head_count(shared);
  bool divides = shared_heads > 0 && heads % shared_heads == 0;
  if (grouped && !divides)
    return wk_fail_tensor(shared, WK_SHAPE_ERROR,
                          "Expected a number of heads that divides %" PRId64 " but got %" PRId64, heads, shared_heads);
  if (!grouped && divides && shared_heads > 1 && shared_heads < heads)
    return wk_fail_tensor(shared, WK_SHAPE_ERROR,
                          "Expected %" PRId64 " heads but got %" PRId64 WK_HINT
                          "pass {enable_gqa = true} to share them",
                          heads, shared_heads);
  if (grouped) own.at[own.count - 1] = heads;
  return wk_broadcast_into(batch, wk_list(&own), shared);
}

static bool check_size(const wk_tensor *tensor, int dim, const wk_tensor *model, const char *what) {
  return wk_size(tensor, dim) == wk_size(model, dim) ||
         wk_fail_tensor(tensor, WK_SHAPE_ERROR, "Expected %" PRId64 " %s but got shape %s", wk_size(model, dim), what,
                        wk_shape_text(tensor));
}

static bool check_mask(attention a, wk_dims scores) {
  if (a.mask == WK_NONE) return true;
  if (a.causal)
    return wk_fail_tensor(a.mask, WK_VALUE_ERROR,
                          "Cannot have both a mask and is_causal" WK_HINT "make the mask causal itself with tril");
  if (a.mask->dtype != WK_BOOL && a.mask->dtype != WK_FLOAT32 && !wk_check_dtype(a.mask, a.q->dtype)) return false;
  scores.at[scores.count++] = wk_size(a.q, -2);
  scores.at[scores.count++] = wk_size(a.k, -2);
  return wk_broadcasts_to(wk_shape(a.mask), wk_list(&scores)) ||
         wk_fail_tensor(a.mask, WK_SHAPE_ERROR, "Expected a shape that broadcasts to the scores' %s but got %s",
                        wk_ints_text(wk_list(&scores)), wk_shape_text(a.mask));
}

static bool check_attention(attention a, bool grouped) {
  wk_tensor *const inputs[] = {a.q, a.k, a.v};
  for (int i = 0; i < 3; i++)
    if (!wk_check_ndim(inputs[i], grouped ? 3 : 2, WK_MAX_DIMS) || !wk_check_dtype(inputs[i], a.q->dtype)) return false;
  wk_dims batch = wk_dims_of((wk_ints){a.q->sizes, a.q->ndim - 2});
  return wk_check_floating(a.q) && check_size(a.k, -1, a.q, "features, as the query has,") &&
         check_size(a.v, -2, a.k, "values, one for each key,") && join_batch(&batch, a.k, a.q, grouped) &&
         check_mask(a, batch) && join_batch(&batch, a.v, a.q, grouped);
}

static wk_tensor *additive(wk_tensor *mask, wk_dtype dtype) {
  if (mask == WK_NONE || mask->dtype == dtype) return mask;
  if (mask->dtype == WK_BOOL) return wk_cast(wk_where(mask, 0.0, -INFINITY), dtype);
  return wk_is_half(dtype) ? mask : wk_cast(mask, dtype);
}

static wk_tensor *scaled_dot_product_attention(wk_call *call) {
  const wk_value *arg = call->arg;
  attention a = {arg[0].tensor, arg[1].tensor, arg[2].tensor, arg[3].tensor, arg[5].integer, arg[6].real};
  double dropout = arg[4].real;
  if (!check_attention(a, arg[7].integer)) return NULL;
  if (!(dropout >= 0 && dropout <= 1))
    return wk_fail_parameter("dropout_p", WK_VALUE_ERROR, "Expected a probability from 0 to 1 but got %s",
                             wk_number_text(dropout));
  if (!wk_given(arg[6])) a.scale = 1 / sqrt((double)wk_size(a.q, -1));
  a.mask = additive(a.mask, a.q->dtype);
  if (!a.mask) return NULL;
  return dropout == 0 && can_fuse(a) ? fused(a) : composed(a, dropout);
}

WK_OPERATOR(scaled_dot_product_attention,
            "Tensor query, Tensor key, Tensor value, Tensor attn_mask=None, float dropout_p=0, bool is_causal=false, "
            "*, float scale=None, bool enable_gqa=false",
            .names = "nn.functional.scaled_dot_product_attention", .run = scaled_dot_product_attention,
            .autocast = WK_LOWERED,
            .doc = "Mixes the values by the softmax of each query's products with the keys. A bool mask says which "
                   "keys take part, and a floating one is added to the products.")
