#include "core/routines.h"

const char *wk_routine_name(int routine) {
  static const char *const names[] = {
      [WK_COPY] = "copy",
      [WK_TRANSFER] = "transfer",
      [WK_MAP_ELEMENTS] = "map",
      [WK_EACH_ITEM] = "items",
      [WK_REDUCE] = "reduce",
      [WK_ARG_REDUCE] = "arg_reduce",
      [WK_SORT] = "sort",
      [WK_MATMUL] = "matmul",
      [WK_SOFTMAX] = "softmax",
      [WK_NORMALIZE_ROWS] = "normalize",
      [WK_ATTENTION] = "attention",
      [WK_ATTENTION_BACKWARD] = "attention_backward",
      [WK_CONVOLUTION] = "convolution",
      [WK_CONVOLUTION_INPUT_GRAD] = "convolution_input_grad",
      [WK_CONVOLUTION_WEIGHT_GRAD] = "convolution_weight_grad",
      [WK_QUANTIZED_PRODUCT] = "quantized_product",
      [WK_QUANTIZED_CONVOLUTION] = "quantized_convolution",
  };
  return routine < (int)(sizeof names / sizeof *names) && names[routine] ? names[routine] : "routine";
}
