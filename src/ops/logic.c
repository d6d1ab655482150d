#include "ops/elementwise.h"

WK_FAMILY(logic, "Logical and bitwise operators")

#define BITWISE(name, expression, extra_flags, ...)                                                                    \
  WK_POINTWISE_FROM(name, WK_BINARY_SIGNATURE, INTEGER, #expression, expression,                                       \
                    .flags = WK_INPLACE | WK_CONSTANT | (extra_flags), __VA_ARGS__)

BITWISE(bitwise_and, (x & y), 0, .doc = "Bitwise and of integers or bools.")
BITWISE(bitwise_or, x | y, 0, .doc = "Bitwise or of integers or bools.")
BITWISE(bitwise_xor, x ^ y, 0, .doc = "Bitwise exclusive or of integers or bools.")

BITWISE(bitwise_left_shift, ((uint64_t)y < 64 ? (T)((uint64_t)x << y) : 0), WK_NO_BOOL,
        .doc = "self shifted left by other bits. A negative count shifts every bit out.")
BITWISE(bitwise_right_shift, (x >> ((uint64_t)y < 64 ? y : 63)), WK_NO_BOOL,
        .doc = "self shifted right by other bits, keeping its sign. A negative count shifts every bit out.")

static wk_tensor *bitwise_not(wk_call *call) {
  wk_tensor *self = call->arg[0].tensor, *ones = self->dtype == WK_BOOL ? wk_boolean(true) : wk_integer(-1);
  return wk_pointwise(&wk_op_bitwise_xor, WK_TENSORS(self, ones), WK_NO_CONSTANTS, call->destination);
}

WK_OPERATOR(bitwise_not, "Tensor self", .run = bitwise_not, .flags = WK_INPLACE | WK_CONSTANT,
            .doc = "Each integer or bool with its bits inverted.")

/* The variant is the number of operands. A float32 can tell zero from any other integer, and is half an int64's size.
 */
static wk_tensor *logical(wk_call *call) {
  wk_tensor *operands[2];
  wk_dtype dtype = WK_FLOAT32;
  for (int i = 0; i < call->op->variant; i++) {
    wk_tensor *operand = call->arg[i].tensor;
    if (operand->dtype == WK_FLOAT64 && !operand->is_number) dtype = WK_FLOAT64;
    operands[i] = operand->is_number || wk_is_complex(operand->dtype) ? wk_cast(operand, WK_BOOL) : operand;
  }
  return wk_map(call->op->map, dtype, WK_BOOL, (wk_tensors){operands, call->op->variant}, WK_NO_CONSTANTS,
                call->destination);
}

#define LOGICAL(name, signature, operands, expression, text)                                                           \
  WK_MAP_FROM(name, TEST, #expression, expression)                                                                     \
  WK_OPERATOR(name, signature, .run = logical, .map = &name##_kernel, .variant = (operands),                           \
              .flags = WK_INPLACE | WK_CONSTANT, .doc = (text))

LOGICAL(logical_and, WK_BINARY_SIGNATURE, 2, (x != 0) & (y != 0), "Where neither is zero.")
LOGICAL(logical_or, WK_BINARY_SIGNATURE, 2, (x != 0) | (y != 0), "Where at least one is not zero.")
LOGICAL(logical_xor, WK_BINARY_SIGNATURE, 2, (x != 0) != (y != 0), "Where exactly one is not zero.")
LOGICAL(logical_not, "Tensor self", 1, x == 0, "Which elements are zero.")
