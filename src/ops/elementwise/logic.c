#include "ops/elementwise/elementwise.h"

WK_FAMILY(logic, "Logical and bitwise operators")

#define BITWISE(name, ...)                                                                                             \
  WK_OPERATOR(name, WK_BINARY_SIGNATURE, .run = wk_run_pointwise, .map = &name##_kernel,                               \
              .implied_flags = WK_INPLACE | WK_CONSTANT, __VA_ARGS__)

WK_MAP_NARROW(bitwise_and, INTEGER, BOTH, (x & y))
BITWISE(bitwise_and, .doc = "Bitwise and of integers or bools.")

WK_MAP_NARROW(bitwise_or, INTEGER, BOTH, x | y)
BITWISE(bitwise_or, .doc = "Bitwise or of integers or bools.")

WK_MAP_NARROW(bitwise_xor, INTEGER, BOTH, x ^ y)
BITWISE(bitwise_xor, .doc = "Bitwise exclusive or of integers or bools.")

WK_MAP(bitwise_left_shift, INTEGER, ((uint64_t)y < 64 ? (T)((uint64_t)x << y) : 0))
BITWISE(bitwise_left_shift, .flags = WK_NO_BOOL,
        .doc = "self shifted left by other bits. A negative count shifts every bit out.")

WK_MAP(bitwise_right_shift, INTEGER, (x >> ((uint64_t)y < 64 ? y : 63)))
BITWISE(bitwise_right_shift, .flags = WK_NO_BOOL,
        .doc = "self shifted right by other bits, keeping its sign. A negative count shifts every bit out.")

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

#define LOGICAL(name, signature, operands, text)                                                                       \
  WK_OPERATOR(name, signature, .run = logical, .map = &name##_kernel, .variant = (operands),                           \
              .flags = WK_INPLACE | WK_CONSTANT, .doc = (text))

WK_MAP_NARROW(logical_and, TEST, MASKS, (x != 0) & (y != 0))
LOGICAL(logical_and, WK_BINARY_SIGNATURE, 2, "Where neither is zero.")

WK_MAP_NARROW(logical_or, TEST, MASKS, (x != 0) | (y != 0))
LOGICAL(logical_or, WK_BINARY_SIGNATURE, 2, "Where at least one is not zero.")

WK_MAP_NARROW(logical_xor, TEST, MASKS, (x != 0) != (y != 0))
LOGICAL(logical_xor, WK_BINARY_SIGNATURE, 2, "Where exactly one is not zero.")

WK_MAP_NARROW(logical_not, TEST, MASKS, x == 0)
LOGICAL(logical_not, "Tensor self", 1, "Which elements are zero.")

static wk_tensor *bitwise_not(wk_call *call) {
  return wk_apply(call, call->arg[0].tensor->dtype == WK_BOOL ? &wk_op_logical_not : call->op, 1);
}

WK_MAP_NARROW(bitwise_not, INTEGER, WORDS, ~x)
WK_OPERATOR(bitwise_not, "Tensor self", .run = bitwise_not, .map = &bitwise_not_kernel,
            .flags = WK_INPLACE | WK_CONSTANT, .doc = "Each integer or bool with its bits inverted.")
