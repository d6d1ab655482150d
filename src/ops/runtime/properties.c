/* What a tensor can be asked about itself. */
#include "ops/functions.h"
#include "ops/graph.h"
#include "ops/support.h"

WK_FAMILY(properties, "Properties")

/* Declares a method, and with `names` a function too, that gives `answer` in terms of self. */
#define PROPERTY(id, lua_names, type, answer, text)                                                                    \
  static wk_tensor *read_##id(wk_call *call) {                                                                         \
    const wk_tensor *self = call->arg[0].tensor;                                                                       \
    return wk_return(call, answer);                                                                                    \
  }                                                                                                                    \
  WK_OPERATOR(id, "Tensor self -> " type, .names = (lua_names), .run = read_##id, .doc = (text))

// clang-format off
PROPERTY(dim, "Tensor.dim Tensor.ndimension", "int", self->ndim, "The number of dimensions.")
PROPERTY(numel, "numel Tensor.nelement", "int", self->numel, "The number of elements.")
PROPERTY(element_size, "Tensor.element_size", "int", wk_element_size(self), "The size of one element, in bytes.")
PROPERTY(get_device, "get_device", "int", self->device.index, "The ordinal of its CUDA device, or -1.")
PROPERTY(is_floating_point, "is_floating_point", "bool", wk_is_floating(self->dtype), "Whether its dtype is floating.")
PROPERTY(is_complex, "is_complex", "bool", wk_is_complex(self->dtype), "Whether its dtype is complex.")
PROPERTY(is_signed, "is_signed", "bool", (bool)(wk_dtypes[self->dtype].lowest < 0), "Whether its dtype has negatives.")
PROPERTY(is_pinned, "Tensor.is_pinned", "bool", self->storage->pinned, "Whether it is in pinned cpu memory.")
PROPERTY(write_count, "core.write_count", "int", (int64_t)self->storage->version, "Counts the writes to its memory.")
// clang-format on

static wk_tensor *storage_offset(wk_call *call) {
  wk_note_offset(call->arg[0].tensor);
  return wk_return(call, call->arg[0].tensor->offset);
}

WK_OPERATOR(storage_offset, "Tensor self -> int", .names = "Tensor.storage_offset", .run = storage_offset,
            .doc = "How many elements into its storage it starts.")

static wk_tensor *size_or_stride(wk_call *call) {
  const wk_tensor *self = call->arg[0].tensor;
  wk_ints list = call->op->variant ? wk_strides(self) : wk_shape(self);
  if (!wk_given(call->arg[1])) return wk_return(call, list);
  if (self->ndim == 0) return wk_fail_parameter("dim", WK_INDEX_ERROR, "A 0-dim tensor has no dimensions");
  return wk_return(call, list.at[call->arg[1].integer]);
}

WK_OPERATOR(size, "Tensor self, dim dim=None -> ints", .names = "Tensor.size", .run = size_or_stride,
            .doc = "The size of one dimension, or an array of them all.")
WK_OPERATOR(stride, "Tensor self, dim dim=None -> ints", .names = "Tensor.stride", .run = size_or_stride, .variant = 1,
            .doc = "The stride of one dimension in elements, or an array of them all.")

static wk_tensor *is_contiguous(wk_call *call) {
  return wk_return(call, wk_has_format(call->arg[0].tensor, call->arg[1].format));
}

WK_OPERATOR(is_contiguous, "Tensor self, format memory_format=contiguous_format -> bool",
            .names = "Tensor.is_contiguous", .run = is_contiguous, .doc = "Whether it is packed in a memory format.")

static wk_tensor *is_same_size(wk_call *call) {
  return wk_return(call, wk_ints_equal(wk_shape(call->arg[0].tensor), wk_shape(call->arg[1].tensor)));
}

WK_OPERATOR(is_same_size, "Tensor self, Tensor other -> bool", .run = is_same_size, .flags = WK_ANY_DEVICE,
            .doc = "Whether two tensors have the same shape.")

static wk_tensor *is_set_to(wk_call *call) {
  return wk_return(call, wk_same_view(call->arg[0].tensor, call->arg[1].tensor));
}

WK_OPERATOR(is_set_to, "Tensor self, Tensor tensor -> bool", .names = "Tensor.is_set_to", .run = is_set_to,
            .flags = WK_ANY_DEVICE, .doc = "Whether two tensors view the same memory in the same way.")

static wk_tensor *element_at(wk_tensor *self, wk_ints positions) {
  if (positions.count == 0 && self->numel != 1)
    return wk_fail_tensor(self, WK_SHAPE_ERROR,
                          "Expected one element but got shape %s" WK_HINT
                          "give its positions, as x:item(1, 2), or use x:tolist()",
                          wk_shape_text(self));
  if (positions.count == 0) return self;
  if (positions.count != self->ndim)
    return wk_fail_parameter("positions", WK_INDEX_ERROR, "Expected a position for each size of %s but got %d",
                             wk_shape_text(self), positions.count);
  wk_tensor *element = wk_tensor_alias(self);
  if (!element) return NULL;
  for (int d = 0; d < self->ndim; d++) {
    int64_t position = positions.at[d];
    if (!wk_wrap_position("positions", &position, self->sizes[d])) return NULL;
    element->offset += position * self->strides[d];
  }
  element->ndim = 0;
  return wk_tensor_refresh(element);
}

static wk_tensor *item(wk_call *call) {
  wk_tensor *element = element_at(call->arg[0].tensor, call->arg[1].ints);
  if (element && wk_is_complex(element->dtype)) return wk_clone(wk_reshape(element, WK_NO_INTS));
  wk_value value;
  return wk_read_item(element, &value) ? wk_return(call, value) : NULL;
}

WK_OPERATOR(item, "Tensor self, positions... positions={} -> float", .names = "Tensor.item", .run = item,
            .flags = WK_CONSTANT, .doc = "The only element, or the one at the given positions, as a Lua value.")

static wk_tensor *is_nonzero(wk_call *call) {
  const wk_tensor *truth = wk_to_host(element_at(call->arg[0].tensor, WK_NO_INTS), WK_BOOL);
  return truth ? wk_return(call, (bool)*(uint8_t *)wk_data(truth)) : NULL;
}

WK_OPERATOR(is_nonzero, "Tensor self -> bool", .run = is_nonzero, .flags = WK_CONSTANT,
            .doc = "Whether the only element is not zero.")

static wk_tensor *result_type(wk_call *call) {
  return wk_return(call, wk_box_dtype(wk_result_type(WK_TENSORS(call->arg[0].tensor, call->arg[1].tensor))));
}

WK_OPERATOR(result_type, "Operand tensor, Operand other -> dtype", .run = result_type, .flags = WK_ANY_DEVICE,
            .doc = "The dtype of arithmetic on two operands.")

static wk_tensor *promote_types(wk_call *call) {
  return wk_return(call, wk_box_dtype(wk_promote_types(call->arg[0].dtype, call->arg[1].dtype)));
}

WK_OPERATOR(promote_types, "dtype type1, dtype type2 -> dtype", .run = promote_types,
            .doc = "The smallest dtype that holds both.")

static wk_tensor *can_cast(wk_call *call) {
  return wk_return(call, (bool)(wk_dtypes[call->arg[0].dtype].category <= wk_dtypes[call->arg[1].dtype].category));
}

WK_OPERATOR(can_cast, "dtype from, dtype to -> bool", .run = can_cast,
            .doc = "Whether a result of one dtype may be stored in a tensor of the other.")
