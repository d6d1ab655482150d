/* The values that operators take and give. */
#ifndef WK_OPS_VALUE_H
#define WK_OPS_VALUE_H

#include "core/tensor.h"

typedef enum wk_value_type {
  WK_NIL,
  WK_BOOL_VALUE,
  WK_INT_VALUE,
  WK_REAL_VALUE,
  WK_STRING_VALUE,
  WK_TENSOR_VALUE,
  WK_DTYPE_VALUE,
  WK_DEVICE_VALUE,
  WK_FORMAT_VALUE,
  WK_GENERATOR_VALUE,
  WK_INTS_VALUE,
  WK_REALS_VALUE,
  WK_TENSORS_VALUE,
  WK_LIST_VALUE,   /* of any values */
  WK_FOREIGN_VALUE /* something of the host's that no operator takes; `string` names its type */
} wk_value_type;

typedef struct wk_value wk_value;

typedef struct wk_values {
  const wk_value *at;
  int count;
} wk_values;

struct wk_value {
  wk_value_type type;
  union {
    int64_t integer; /* also a bool, a dimension, and the index of an enumerated string */
    double real;
    const char *string;
    wk_tensor *tensor;
    wk_dtype dtype;
    wk_device device;
    wk_memory_format format;
    struct wk_generator *generator;
    wk_ints ints;
    wk_reals reals;
    wk_tensors tensors;
    wk_values list;
  };
};

/* An optional argument that was left out has type WK_NIL and is all zero, except that a tensor reads as WK_NONE. */
static inline bool wk_given(wk_value value) { return value.type != WK_NIL; }

/* The rest of the value is left alone: to clear it makes the compiler build each on the stack and copy it in wider
   pieces, which stalls the processor. */
#define WK_BOXER(name, Type, tag, field)                                                                               \
  static inline wk_value wk_box_##name(Type value) {                                                                   \
    wk_value boxed;                                                                                                    \
    boxed.type = (tag);                                                                                                \
    boxed.field = value;                                                                                               \
    return boxed;                                                                                                      \
  }
WK_BOXER(bool, bool, WK_BOOL_VALUE, integer)
WK_BOXER(integer, int64_t, WK_INT_VALUE, integer)
WK_BOXER(real, double, WK_REAL_VALUE, real)
WK_BOXER(string, const char *, WK_STRING_VALUE, string)
WK_BOXER(tensor, wk_tensor *, WK_TENSOR_VALUE, tensor)
WK_BOXER(dtype, wk_dtype, WK_DTYPE_VALUE, dtype)
WK_BOXER(device, wk_device, WK_DEVICE_VALUE, device)
WK_BOXER(generator, struct wk_generator *, WK_GENERATOR_VALUE, generator)
WK_BOXER(ints, wk_ints, WK_INTS_VALUE, ints)
WK_BOXER(reals, wk_reals, WK_REALS_VALUE, reals)
WK_BOXER(tensors, wk_tensors, WK_TENSORS_VALUE, tensors)
WK_BOXER(list, wk_values, WK_LIST_VALUE, list)
static inline wk_value wk_box_value(wk_value value) { return value; }

/* An item of any sort of list. */
static inline wk_value wk_item_of(wk_value list, int i) {
  switch (list.type) {
    case WK_INTS_VALUE: return wk_box_integer(list.ints.at[i]);
    case WK_REALS_VALUE: return wk_box_real(list.reals.at[i]);
    case WK_TENSORS_VALUE: return wk_box_tensor(list.tensors.at[i]);
    default: return list.list.at[i];
  }
}

// clang-format off
#define WK_BOX(value) _Generic((value),                                                                                \
    wk_tensor *: wk_box_tensor, double: wk_box_real, float: wk_box_real, bool: wk_box_bool,                            \
    char *: wk_box_string, const char *: wk_box_string, wk_device: wk_box_device,                                      \
    wk_ints: wk_box_ints, wk_reals: wk_box_reals, wk_tensors: wk_box_tensors, wk_values: wk_box_list,                  \
    struct wk_generator *: wk_box_generator, wk_value: wk_box_value, default: wk_box_integer)(value)

#define WK_BOX1(a) WK_BOX(a)
#define WK_BOX2(a, ...) WK_BOX(a), WK_BOX1(__VA_ARGS__)
#define WK_BOX3(a, ...) WK_BOX(a), WK_BOX2(__VA_ARGS__)
#define WK_BOX4(a, ...) WK_BOX(a), WK_BOX3(__VA_ARGS__)
#define WK_BOX5(a, ...) WK_BOX(a), WK_BOX4(__VA_ARGS__)
#define WK_BOX6(a, ...) WK_BOX(a), WK_BOX5(__VA_ARGS__)
#define WK_BOX7(a, ...) WK_BOX(a), WK_BOX6(__VA_ARGS__)
#define WK_BOX8(a, ...) WK_BOX(a), WK_BOX7(__VA_ARGS__)
#define WK_BOX9(a, ...) WK_BOX(a), WK_BOX8(__VA_ARGS__)
#define WK_BOX10(a, ...) WK_BOX(a), WK_BOX9(__VA_ARGS__)
#define WK_BOX11(a, ...) WK_BOX(a), WK_BOX10(__VA_ARGS__)
#define WK_BOX12(a, ...) WK_BOX(a), WK_BOX11(__VA_ARGS__)
#define WK_THIRTEENTH(a, b, c, d, e, f, g, h, i, j, k, l, chosen, ...) chosen
#define WK_COUNT(...) WK_THIRTEENTH(__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define WK_BOX_EACH(count, ...) WK_BOX##count(__VA_ARGS__)
#define WK_BOX_COUNTED(count, ...) ((wk_values){(wk_value[]){WK_BOX_EACH(count, __VA_ARGS__)}, count})
// clang-format on

/* Up to twelve C values of any of the types above, as a wk_values. */
#define WK_VALUES(...) WK_BOX_COUNTED(WK_COUNT(__VA_ARGS__), __VA_ARGS__)

/* As an argument, asks for the parameter's default. */
#define WK_DEFAULT ((wk_value){.type = WK_NIL})

#endif
