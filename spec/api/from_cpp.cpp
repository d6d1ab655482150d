// The headers as C++ sees them, linked with the static library.
#include <wick/lua.h>

int main() {
  wk_tensor *range = WK_EVAL("arange", wk_arg_int(3), wk_arg_named("dtype", wk_arg_dtype(WK_INT8)));
  float values[3];
  bool ok = wk_tensor_read(range, WK_FLOAT32, values, 3) && values[2] == 2;
  wk_tensor_release(range);
  return !ok;
}
