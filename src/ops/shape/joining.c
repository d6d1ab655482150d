/* Joining tensors into one. */
#include "core/scalar/places.h"
#include "cpu/kernel.h"
#include "ops/shape/shape.h"

WK_FAMILY(joining, "Joining")

static bool check_some(wk_tensors tensors) {
  return tensors.count > 0 || wk_fail_parameter("tensors", WK_VALUE_ERROR, "Expected at least one tensor");
}

/* The dtype that holds them all, if they are on one device and do not mix integers with floats. */
static bool joined_dtype(wk_tensors tensors, wk_dtype *dtype) {
  *dtype = tensors.at[0]->dtype;
  for (int i = 1; i < tensors.count; i++)
    if (tensors.at[i]->dtype != *dtype) *dtype = wk_promote_types(*dtype, tensors.at[i]->dtype);
  for (int i = 0; i < tensors.count; i++) {
    const wk_tensor *tensor = tensors.at[i];
    if (!wk_check_device(tensor, tensors.at[0]->device)) return false;
    if (wk_is_inexact(*dtype) && wk_is_integral(tensor->dtype))
      return wk_fail_parameter(
          "tensors", WK_TYPE_ERROR,
          "Expected all integer or all floating tensors but got %s at position %d, beside %s" WK_HINT
          "convert it with x:to(wick.%s); if a call that ends the list also returns indices, "
          "write it in parentheses: {a, (x:max(2))}",
          wk_dtypes[tensor->dtype].name, i + 1, wk_dtypes[*dtype].name, wk_dtypes[*dtype].name);
  }
  return true;
}

static wk_tensor *fail_shapes(wk_tensors tensors, int model, int odd, const char *rule) {
  return wk_fail_parameter("tensors", WK_SHAPE_ERROR, "Expected %s but got %s at position %d and %s at position %d",
                           rule, wk_shape_text(tensors.at[model]), model + 1, wk_shape_text(tensors.at[odd]), odd + 1);
}

/* Shape {0} joins with any other, so that a loop can start from wick.empty(0). */
static bool is_placeholder(const wk_tensor *tensor) { return tensor->ndim == 1 && tensor->numel == 0; }

static bool agree_outside(const wk_tensor *a, const wk_tensor *b, int64_t dim) {
  if (a->ndim != b->ndim) return false;
  for (int d = 0; d < a->ndim; d++)
    if (d != dim && a->sizes[d] != b->sizes[d]) return false;
  return true;
}

/* Channels-last inputs give a channels-last result. */
static wk_tensor *new_joined(const wk_call *call, wk_ints shape, wk_dtype dtype) {
  wk_tensors tensors = call->arg[0].tensors;
  wk_memory_format format = shape.count == 4 ? WK_CHANNELS_LAST : WK_CHANNELS_LAST_3D;
  bool keeps_format = shape.count == 4 || shape.count == 5;
  for (int i = 0; keeps_format && i < tensors.count; i++)
    keeps_format = !tensors.at[i]->contiguous && wk_has_format(tensors.at[i], format);
  if (!keeps_format) return wk_new_result(call, shape, dtype, tensors.at[0]->device);
  wk_dims strides;
  if (!wk_format_strides(shape, format, &strides)) return NULL;
  return wk_tensor_new_strided(shape, wk_list(&strides), dtype, tensors.at[0]->device);
}

/* Row by row, lays the rows of its packed inputs end to end.
   ints {rows, rows in an item, length of the result's, where to start in that, inputs, the length of each one's...} */
WK_KERNEL(join_rows, BITS, {
  const int64_t first = item * k->ints[1], end = first + k->ints[1] < k->ints[0] ? first + k->ints[1] : k->ints[0];
  const int64_t *lengths = k->ints + 5;
  for (int64_t row = first; row < end; row++) {
    T *to = (T *)k->out[0].data + row * k->ints[2] + k->ints[3];
    for (int64_t i = 0; i < k->ints[4]; to += lengths[i++])
      WK_COPY_LANES(to, (const T *)k->in[i].data + row * lengths[i], lengths[i]);
  }
})

/* Whether join_rows beats a copy of each part: it does not for rows too long to share out, or many tiny ones. */
static bool joins_by_rows(const wk_tensor *result, wk_tensors parts, int64_t rows) {
  bool suits = result->contiguous && result->numel > 0;
  for (int i = 0; suits && i < parts.count; i++) {
    const wk_tensor *part = parts.at[i];
    suits = part->contiguous && part->dtype == result->dtype && part->numel > 0 && part->numel / rows <= WK_STRETCH &&
            (part->numel / rows >= 8 || rows <= 32);
  }
  return suits;
}

static wk_tensor *join_by_rows(wk_tensor *result, wk_tensors parts, int64_t rows) {
  for (int64_t done = 0, start = 0; result && done < parts.count; done += WK_FRAME_INPUTS) {
    wk_tensors some = {parts.at + done, (int)wk_clamped(parts.count - done, 1, WK_FRAME_INPUTS)};
    int64_t ints[5 + WK_FRAME_INPUTS] = {rows, 1, result->numel / rows, start, some.count}, length = 0;
    for (int i = 0; i < some.count; i++) length += ints[5 + i] = some.at[i]->numel / rows;
    ints[1] = wk_rows_per_item(rows, length, result->device);
    result = WK_RUN_ITEMS(join_rows, .dtype = result->dtype, .outputs = WK_TENSORS(result), .inputs = some,
                          .ints = {ints, 5 + some.count}, .items = wk_pieces(rows, ints[1]),
                          .lanes = length / some.count, .cost = ints[1] * length);
    start += length;
  }
  return result;
}

static wk_tensor *cat(wk_call *call) {
  wk_tensors tensors = call->arg[0].tensors;
  wk_dtype dtype;
  if (!check_some(tensors) || !joined_dtype(tensors, &dtype)) return NULL;
  int first = 0;
  while (first < tensors.count - 1 && is_placeholder(tensors.at[first])) first++;
  const wk_tensor *model = tensors.at[first];
  if (model->ndim == 0)
    return wk_fail_parameter("tensors", WK_SHAPE_ERROR,
                             "A 0-dim tensor has no dimension to join along" WK_HINT "use wick.stack");
  int64_t dim = is_placeholder(model) ? 0 : call->arg[1].integer;
  if (!wk_wrap_dim("dim", &dim, model->ndim)) return NULL;

  wk_dims shape = wk_dims_of(wk_shape(model));
  for (int i = first + 1; i < tensors.count; i++) {
    if (is_placeholder(tensors.at[i])) continue;
    if (!agree_outside(model, tensors.at[i], dim))
      return fail_shapes(tensors, first, i, wk_text("shapes that differ only in dimension %" PRId64, dim + 1));
    if (__builtin_add_overflow(shape.at[dim], tensors.at[i]->sizes[dim], &shape.at[dim]))
      return wk_fail_parameter("tensors", WK_VALUE_ERROR, "The joined size overflows");
  }

  wk_tensor *result = new_joined(call, wk_list(&shape), dtype);
  if (!result) return NULL;
  int64_t rows = wk_product(wk_shape(result), 0, dim), start = 0;
  if (joins_by_rows(result, tensors, rows)) return join_by_rows(result, tensors, rows);
  for (int i = first; i < tensors.count; i++) {
    wk_tensor *part = tensors.at[i];
    if (part->numel == 0) continue;
    if (!wk_assign(wk_window(result, dim, start, part->sizes[dim]), part)) return NULL;
    start += part->sizes[dim];
  }
  return result;
}

static wk_tensor *cat_back(wk_backward *b, int argument) {
  wk_tensors tensors = b->arg[argument].tensors;
  wk_tensor *part = tensors.at[b->item];
  if (part->numel == 0) return wk_zeros_shaped(part);
  int64_t dim = b->arg[1].integer;
  if (!b->memo[0]) {
    b->memo[0] = wk_tensor_new(WK_INTS(tensors.count), WK_INT64, WK_CPU_DEVICE);
    if (!b->memo[0]) return NULL;
    int64_t *starts = wk_data(b->memo[0]), start = 0;
    for (int i = 0; i < tensors.count; i++) {
      starts[i] = start;
      if (tensors.at[i]->numel > 0) start += wk_size(tensors.at[i], dim);
    }
  }
  return wk_narrow(b->grad[0], dim, ((int64_t *)wk_data(b->memo[0]))[b->item], wk_size(part, dim));
}
WK_OPERATOR(cat, "Tensors tensors, position dim=1", .names = "cat concat concatenate", .run = cat,
            .derivative = cat_back, .autocast = WK_WIDEST, .doc = "Joins tensors along a dimension that they have.")

static wk_tensor *stack(wk_call *call) {
  wk_tensors tensors = call->arg[0].tensors;
  wk_dtype dtype;
  if (!check_some(tensors) || !joined_dtype(tensors, &dtype)) return NULL;
  wk_ints each = wk_shape(tensors.at[0]);
  for (int i = 1; i < tensors.count; i++)
    if (!wk_ints_equal(each, wk_shape(tensors.at[i]))) return fail_shapes(tensors, 0, i, "tensors of one shape");
  int64_t dim = call->arg[1].integer;
  wk_dims shape = wk_dims_of(each);
  if (!wk_wrap_dim("dim", &dim, each.count + 1) || !wk_splice(&shape, dim, 0, WK_INTS(tensors.count))) return NULL;

  wk_tensor *result = wk_new_result(call, wk_list(&shape), dtype, tensors.at[0]->device);
  if (!result) return NULL;
  int64_t rows = wk_product(each, 0, dim);
  if (joins_by_rows(result, tensors, rows)) return join_by_rows(result, tensors, rows);
  wk_dims strides = wk_dims_of(wk_strides(result));
  wk_splice(&strides, dim, 1, WK_NO_INTS);
  for (int i = 0; i < tensors.count; i++)
    if (!wk_assign(wk_restrided(result, each, wk_list(&strides), i * result->strides[dim]), tensors.at[i])) return NULL;
  return result;
}
static wk_tensor *stack_back(wk_backward *b, int argument) { return wk_select(b->grad[argument], b->arg[1], b->item); }
WK_OPERATOR(stack, "Tensors tensors, position dim=1", .run = stack, .derivative = stack_back, .autocast = WK_WIDEST,
            .doc = "Joins tensors of one shape along a new dimension.")

/* How a tensor with too few dimensions gains them. The first three are the number that it needs. */
enum { AS_VECTOR = 1, AS_MATRIX, AS_VOLUME, AS_COLUMN };

static wk_tensor *raised(wk_tensor *tensor, int form) {
  if (tensor->ndim >= (form == AS_COLUMN ? 2 : form)) return tensor;
  if (tensor->ndim == 2) return wk_unsqueeze(tensor, 2);
  if (form == AS_COLUMN) return wk_view(tensor, WK_INTS(tensor->numel, 1));
  return wk_view(tensor, ((wk_ints){(int64_t[]){1, tensor->numel, 1}, form}));
}

static bool raise_all(wk_tensors *tensors, int form) {
  wk_tensor **views = wk_scratch(tensors->count, sizeof(wk_tensor *));
  if (!views) return false;
  for (int i = 0; i < tensors->count; i++) {
    views[i] = raised(tensors->at[i], form);
    if (!views[i]) return false;
  }
  tensors->at = views;
  return true;
}

static wk_tensor *atleast(wk_call *call) { return raised(call->arg[0].tensor, call->op->variant); }
static wk_tensor *each_atleast(wk_call *call) {
  wk_tensors tensors = call->arg[0].tensors;
  return raise_all(&tensors, call->op->variant) ? wk_return(call, tensors) : NULL;
}

#define ATLEAST(name, form, what)                                                                                      \
  WK_OPERATOR(name, "Tensor input", .run = atleast, .variant = (form), .doc = "A view with at least " what ".")        \
  WK_OPERATOR(name##_each, "Tensors... tensors -> Tensors views", .names = #name, .run = each_atleast,                 \
              .variant = (form), .flags = WK_ANY_DEVICE, .doc = "Views with at least " what ".")
ATLEAST(atleast_1d, AS_VECTOR, "one dimension")
ATLEAST(atleast_2d, AS_MATRIX, "two dimensions")
ATLEAST(atleast_3d, AS_VOLUME, "three dimensions")

static wk_tensor *stack_raised(wk_call *call) {
  wk_tensors tensors = call->arg[0].tensors;
  int form = call->op->variant;
  if (!check_some(tensors) || !raise_all(&tensors, form)) return NULL;
  if (form == AS_VECTOR) return wk_cat(tensors, tensors.at[0]->ndim > 1);
  return wk_cat(tensors, form == AS_MATRIX ? 0 : form == AS_COLUMN ? 1 : 2);
}
WK_OPERATOR(hstack, "Tensors tensors", .run = stack_raised, .variant = AS_VECTOR,
            .doc = "Joins vectors end to end, and other tensors along the second dimension.")
WK_OPERATOR(vstack, "Tensors tensors", .names = "vstack row_stack", .run = stack_raised, .variant = AS_MATRIX,
            .doc = "Joins along the first dimension, with vectors as rows.")
WK_OPERATOR(dstack, "Tensors tensors", .run = stack_raised, .variant = AS_VOLUME,
            .doc = "Joins along the third dimension.")
WK_OPERATOR(column_stack, "Tensors tensors", .run = stack_raised, .variant = AS_COLUMN,
            .doc = "Joins along the second dimension, with vectors as columns.")
