/* Making, reading and multiplying by quantised weights.

   The blocks of a weight [outputs, inputs, taps...] are uint8 [outputs / 16, taps * inputs / 32, bytes], with outputs
   and inputs padded by zeros. The shape is passed beside them. */
#include "ops/products/quantized.h"

#include "core/routines.h"
#include "core/scalar/quantized.h"
#include "cpu/counts.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(quantized, "Quantised weights")

static bool is_width(int64_t bits) { return bits == 4 || bits == 6 || bits == 8; }
static int64_t taps_of(wk_ints shape) { return wk_product(shape, 2, shape.count); }

static wk_dims blocks_shape(wk_ints shape, int64_t bits) {
  return (wk_dims){
      {wk_pieces(shape.at[0], WK_BLOCK_ROWS), taps_of(shape) * wk_pieces(shape.at[1], WK_GROUP), wk_block_bytes(bits)},
      3};
}

bool wk_check_blocks(const wk_tensor *blocks, wk_ints shape) {
  double elements = 1;
  for (int d = 0; d < shape.count; d++) elements *= shape.at[d] > 0 ? (double)shape.at[d] : (double)INFINITY;
  if (shape.count < 2 || shape.count > WK_MAX_DIMS || elements > 0x1p56)
    return wk_fail_parameter("shape", WK_SHAPE_ERROR, "Expected the two or more positive sizes of a weight");
  if (!wk_check_dtype(blocks, WK_UINT8) || !wk_check_ndim(blocks, 3, 3)) return false;
  int bits = wk_block_bits(blocks->sizes[2]);
  wk_dims expected = blocks_shape(shape, is_width(bits) ? bits : 8);
  return wk_check_shape(blocks, wk_list(&expected));
}

/* An item is one row of a block of out, from in[0] as [outputs, inputs, taps] and any scales in[1] as [outputs,
   groups]. ints {error kind, message} */
WK_KERNEL(quantize_groups, VECTOR, {
  const wk_array *in = k->in;
  const int bits = wk_block_bits(k->out[0].sizes[2]);
  const int64_t block = item / WK_BLOCK_ROWS, depth = k->out[0].sizes[1], at = block % depth;
  const int64_t row = block / depth * WK_BLOCK_ROWS + item % WK_BLOCK_ROWS, groups = depth / in->sizes[2];
  const int64_t first = at % groups * WK_GROUP, count = row < in->sizes[0] ? in->sizes[1] - first : 0;
  const int64_t start = row * in->strides[0] + first * in->strides[1] + at / groups * in->strides[2];
  const float half = (float)(1 << (bits - 1));
  float group[WK_GROUP];
  uint8_t codes[WK_GROUP];
  for (int i = 0; i < WK_GROUP; i++)
    group[i] = i < count ? (float)((const T *)in->data)[start + i * in->strides[1]] : 0;
  uint32_t largest = 0;
  for (int i = 0; i < WK_GROUP; i++) {
    const uint32_t sign_last = wk_float_bits(group[i]) << 1 | wk_float_bits(group[i]) >> 31;
    largest = sign_last > largest ? sign_last : largest;
  }
  const float extreme = wk_float_from_bits(largest >> 1 | largest << 31);
  const float wanted =
      in[1].data && count ? (float)((const T *)in[1].data)[row * depth + at] : wk_choose_scale(group, extreme, bits);
  /* Just under half of the least float16 makes a subnormal scale round up, so that nothing is clipped. */
  const uint16_t stored = wk_to_float16(wanted + copysign(2.9e-8F, wanted));
  const float scale = wk_from_float16(stored), inverse = scale == 0 ? 0 : 1 / scale;
  if (!(fabs(scale) <= 65504 && fabs(extreme) <= 65504 * half))
    wk_report(k, WK_FAULT_REQUIREMENT, k->ints[0], k->ints[1]);
  for (int i = 0; i < WK_GROUP; i++) codes[i] = (uint8_t)(int)(wk_nearest_level(group[i] * inverse, half) + half);
  wk_block_store((uint8_t *)k->out[0].data + block * wk_block_bytes(bits), bits, item % WK_BLOCK_ROWS, stored, codes);
})

static wk_tensor *quantize_blocks(wk_call *call) {
  static const char unfit[] =
      "Cannot quantise a weight that has NaN, an infinity or a value too large for float16 scales";
  wk_tensor *weight = call->arg[0].tensor, *scales = call->arg[2].tensor;
  int64_t bits = call->arg[1].integer;
  if (!wk_check_floating(weight) || !wk_check_ndim(weight, 2, WK_MAX_DIMS)) return NULL;
  if (!is_width(bits)) return wk_fail_parameter("bits", WK_VALUE_ERROR, "Expected 4, 6 or 8 but got %" PRId64, bits);
  if (!weight->numel) return wk_fail_tensor(weight, WK_SHAPE_ERROR, "Cannot quantise an empty weight");
  wk_dims shape = blocks_shape(wk_shape(weight), bits);
  if (!wk_check_floating(scales) || !wk_check_shape(scales, WK_INTS(weight->sizes[0], shape.at[1]))) return NULL;
  wk_tensor *blocks = wk_tensor_new(wk_list(&shape), WK_UINT8, weight->device);
  weight = wk_reshape(wk_cast(wk_detach(weight), WK_FLOAT32), WK_INTS(weight->sizes[0], weight->sizes[1], -1));
  return WK_RUN_ITEMS(quantize_groups, .dtype = WK_FLOAT32, .outputs = WK_TENSORS(blocks),
                      .inputs = WK_TENSORS(weight, wk_packed(wk_cast(scales, WK_FLOAT32))),
                      .ints = WK_INTS(WK_VALUE_ERROR, (intptr_t)unfit),
                      .items = shape.at[0] * shape.at[1] * WK_BLOCK_ROWS, .cost = 4 * WK_GROUP);
}

WK_OPERATOR(quantize_blocks, "Tensor weight, int bits=8, Tensor scales=None", .names = "quantized.pack",
            .run = quantize_blocks, .flags = WK_CONSTANT,
            .doc = "The blocks of a weight {out, in, taps...}, with the given scales {out, groups} or the best ones.")

/* An item is a row of out: the weight's own, or the one at the position in[1]. ints {outputs, inputs, taps} */
WK_KERNEL(dequantize_rows, FLOAT, {
  const int64_t inputs = k->ints[1], taps = k->ints[2], depth = k->in[0].sizes[1], bytes = k->in[0].sizes[2];
  const int64_t *positions = (const int64_t *)k->in[1].data, groups = depth / taps;
  const int64_t row = positions ? wk_position(k, positions[item], k->ints[0], false) : item;
  const int bits = wk_block_bits(bytes);
  if (row < 0) return;
  WK_EACH_LANE (at, depth) {
    const uint8_t *block = (const uint8_t *)k->in[0].data + (row / WK_BLOCK_ROWS * depth + at) * bytes;
    const int64_t first = at % groups * WK_GROUP,
                  count = inputs - first < WK_GROUP ? inputs - first : (int64_t)WK_GROUP;
    const T scale = wk_block_scale(block, row % WK_BLOCK_ROWS);
    T *out = (T *)k->out[0].data + (item * inputs + first) * taps + at / groups;
    for (int64_t i = 0; i < count; i++) out[i * taps] = scale * (T)wk_block_level(block, bits, row % WK_BLOCK_ROWS, i);
  }
})

static wk_tensor *unpack_rows(wk_tensor *blocks, wk_ints shape, wk_dtype dtype, wk_tensor *rows) {
  if (!wk_check_blocks(blocks, shape)) return NULL;
  if (!wk_is_floating(dtype)) return wk_fail_parameter("dtype", WK_TYPE_ERROR, "Expected a floating dtype");
  wk_dims result = wk_dims_of(rows == WK_NONE ? (wk_ints){shape.at, 1} : wk_shape(rows));
  if (!wk_check_rank(result.count + shape.count - 1)) return NULL;
  for (int d = 1; d < shape.count; d++) result.at[result.count++] = shape.at[d];
  return WK_RUN_ITEMS(
      dequantize_rows, .dtype = dtype, .outputs = WK_TENSORS(wk_tensor_new(wk_list(&result), dtype, blocks->device)),
      .inputs = WK_TENSORS(wk_packed(blocks), wk_packed(rows)),
      .ints = WK_INTS(shape.at[0], shape.at[1], taps_of(shape)), .items = rows == WK_NONE ? shape.at[0] : rows->numel,
      .lanes = blocks->sizes[1], .cost = blocks->sizes[1] * WK_GROUP);
}

static wk_tensor *dequantize_blocks(wk_call *call) {
  return unpack_rows(call->arg[0].tensor, call->arg[1].ints, call->arg[2].dtype, WK_NONE);
}

WK_OPERATOR(dequantize_blocks, "Tensor blocks, ints shape, dtype dtype=float32", .names = "quantized.unpack",
            .run = dequantize_blocks, .flags = WK_CONSTANT, .doc = "The weight that blocks stand for.")

static wk_tensor *quantized_embedding(wk_call *call) {
  return unpack_rows(call->arg[1].tensor, call->arg[2].ints, call->arg[3].dtype, call->arg[0].tensor);
}

WK_OPERATOR(quantized_embedding, "Positions input, Tensor blocks, ints shape, dtype dtype=float32",
            .names = "quantized.embedding", .run = quantized_embedding, .flags = WK_CONSTANT,
            .doc = "embedding, from the weight that the blocks stand for.")

/* A slice has so many groups. With more rows than FEW_ROWS, it pays to unpack the weight once. */
enum { SLICE_GROUPS = 4, FEW_ROWS = 8 };

/* out[slices, m, n] gets each slice's share of in[0] [m, k] times the blocks in[1]. Neighbouring items read
   neighbouring bytes, and the slices give a GPU enough of them. ints {groups in a slice} */
WK_KERNEL(multiply_slices, FLOAT, {
  const int64_t m = k->out[0].sizes[1], n = k->out[0].sizes[2], inputs = k->in[0].sizes[1];
  const int64_t depth = k->in[1].sizes[1], bytes = k->in[1].sizes[2], row = item % n, first = item / n / m * k->ints[0];
  const int bits = wk_block_bits(bytes);
  T total = 0;
  for (int64_t at = first; at < first + k->ints[0] && at < depth; at++) {
    const uint8_t *block = (const uint8_t *)k->in[1].data + (row / WK_BLOCK_ROWS * depth + at) * bytes;
    const T *x = (const T *)k->in[0].data + item / n % m * inputs + at * WK_GROUP;
    T sum = 0;
    for (int i = 0; i < WK_GROUP; i++)
      if (at * WK_GROUP + i < inputs) sum += x[i] * (T)wk_block_level(block, bits, row % WK_BLOCK_ROWS, i);
    total += sum * wk_block_scale(block, row % WK_BLOCK_ROWS);
  }
  ((T *)k->out[0].data)[item] = total;
})

/* x is [m, k], of float32 or float64. */
static wk_tensor *multiply(wk_tensor *x, wk_tensor *blocks, wk_ints shape, wk_tensor *bias) {
  if (!x || !blocks) return NULL;
  int64_t m = x->sizes[0], n = shape.at[0], slices = wk_pieces(blocks->sizes[1], SLICE_GROUPS);
  if (wk_supports(x->device, WK_QUANTIZED_PRODUCT, x->dtype))
    return WK_RUN(.routine = WK_QUANTIZED_PRODUCT, .dtype = x->dtype,
                  .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(m, n), x->dtype, x->device)),
                  .inputs = WK_TENSORS(x, blocks, bias), .ints = WK_INTS(WK_NO_ACTIVATION));
  if (m > FEW_ROWS) return WK_CALL(linear, x, WK_CALL(dequantize_blocks, blocks, shape, x->dtype), bias);
  wk_tensor *shares = WK_RUN_ITEMS(multiply_slices, .dtype = x->dtype,
                                   .outputs = WK_TENSORS(wk_tensor_new(WK_INTS(slices, m, n), x->dtype, x->device)),
                                   .inputs = WK_TENSORS(wk_packed(x), blocks), .ints = WK_INTS(SLICE_GROUPS),
                                   .items = slices * m * n, .cost = (int64_t)SLICE_GROUPS * WK_GROUP);
  return bias == WK_NONE ? wk_sum(shares, 0) : wk_add(wk_sum(shares, 0), bias);
}

static wk_tensor *quantized_linear(wk_call *call) {
  wk_tensor *input = call->arg[0].tensor, *blocks = call->arg[1].tensor, *bias = call->arg[3].tensor;
  wk_ints shape = call->arg[2].ints;
  if (!wk_check_blocks(blocks, shape) || !wk_check_floating(input) || !wk_check_ndim(input, 1, WK_MAX_DIMS))
    return NULL;
  if (shape.count != 2 || wk_size(input, -1) != shape.at[1])
    return wk_fail_tensor(input, WK_SHAPE_ERROR, "Cannot multiply shape %s by a quantised weight of shape %s",
                          wk_shape_text(input), wk_ints_text(shape));
  wk_dims result = wk_dims_of(wk_shape(input));
  result.at[result.count - 1] = shape.at[0];
  if (!wk_check_floating(bias)) return NULL;
  if (bias != WK_NONE && !wk_broadcasts_to(wk_shape(bias), wk_list(&result)))
    return wk_fail_tensor(bias, WK_SHAPE_ERROR, "Cannot add a bias of shape %s to a result of shape %s",
                          wk_shape_text(bias), wk_ints_text(wk_list(&result)));
  bias = wk_cast(bias, wk_dtypes[input->dtype].compute);
  if (bias && bias != WK_NONE && !wk_ints_equal(wk_shape(bias), WK_INTS(shape.at[0])))
    bias = wk_reshape(wk_expand(bias, wk_list(&result)), WK_INTS(input->numel / shape.at[1], shape.at[0]));
  wk_tensor *x = wk_reshape(wk_widened(input), WK_INTS(input->numel / shape.at[1], shape.at[1]));
  wk_tensor *out = wk_cast(multiply(x, wk_packed(blocks), shape, bias), input->dtype);
  return wk_detach(wk_view(out, wk_list(&result)));
}

static wk_tensor *quantized_linear_derivative(wk_backward *b, int argument) {
  wk_tensor *grad = b->grad[0];
  return argument ? grad : wk_matmul(grad, WK_CALL(dequantize_blocks, b->arg[1], b->arg[2], grad->dtype));
}

WK_OPERATOR(quantized_linear, "Tensor input, Tensor blocks, ints shape, Tensor bias=None", .names = "quantized.linear",
            .run = quantized_linear, .derivative = quantized_linear_derivative, .saves = "input: blocks",
            .doc = "linear, by the weight that the blocks stand for.")
