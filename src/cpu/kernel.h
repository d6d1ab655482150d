/* Declares a kernel: its text for devices that compile at run time, and its loops for the cpu.

   WK_MAP(name, types, expression) defines name_kernel from an expression in the elements x, y, z and w and the
   constants a, b and c, all of type T (the constants are double where T is complex). `types` says what T may be:
     REAL     float, double, int64_t      FLOAT    float, double        INTEGER  int64_t
     TEST     as REAL, giving a bool      COMPLEX  wk_complex
     DOUBLE   double, in one plain loop: for what calls the C library, and so would not vectorise
     WIDE     double, vectorised: for what needs that precision whatever the dtype

   WK_KERNEL(name, types, { body }) defines name_kernel from the body of an item kernel (core/scalar/frame.h), with T:
     REAL, FLOAT, DOUBLE, INTEGER, COMPLEX as above; ANY for REAL and COMPLEX together
     VECTOR   as FLOAT, compiled for each instruction set (in a slim build, only float is)
     BITS     an unsigned integer, or wk_bits128, of the element's size: for kernels that only move values */
#ifndef WK_CPU_KERNEL_H
#define WK_CPU_KERNEL_H

#include "core/launch.h"
#include "core/scalar/number.h"
#include "cpu/isa.h"

/* Packed arrays of n elements. All WK_MAP_INPUTS of `in` are readable. */
typedef void wk_map_loop(int64_t n, void *out, const void *const *in, const double *constants);
typedef void wk_item_loop(const wk_frame *k, int64_t first, int64_t end);

typedef wk_map_loop *const wk_map_loops[WK_DTYPE_COUNT][WK_ISA_COUNT];
typedef wk_item_loop *const wk_item_loops[WK_DTYPE_COUNT][WK_ISA_COUNT];

/* Each set of types calls X(name, dtype, T, result type, constant type, how to define, how to list, code). */
#define WK_AS_FLOAT(X, name, R, ...) X(name, WK_FLOAT32, float, R, float, WK_CLONED, WK_CLONES, __VA_ARGS__)
#define WK_AS_DOUBLE(X, name, R, ...) X(name, WK_FLOAT64, double, R, double, WK_CLONED, WK_CLONES, __VA_ARGS__)
#define WK_AS_INT64(X, name, R, ...) X(name, WK_INT64, int64_t, R, int64_t, WK_CLONED, WK_CLONES, __VA_ARGS__)
#define WK_AS_PLAIN(X, name, dtype, T, ...) X(name, dtype, T, T, double, WK_UNCLONED, WK_BASELINE_ONLY, __VA_ARGS__)

#define WK_MAP_FLOAT(X, name, ...) WK_AS_FLOAT(X, name, T, __VA_ARGS__) WK_AS_DOUBLE(X, name, T, __VA_ARGS__)
#define WK_MAP_INTEGER(X, name, ...) WK_AS_INT64(X, name, T, __VA_ARGS__)
#define WK_MAP_REAL(...) WK_MAP_FLOAT(__VA_ARGS__) WK_MAP_INTEGER(__VA_ARGS__)
#define WK_MAP_WIDE(X, name, ...) WK_AS_DOUBLE(X, name, T, __VA_ARGS__)
#define WK_MAP_DOUBLE(X, name, ...) WK_AS_PLAIN(X, name, WK_FLOAT64, double, __VA_ARGS__)
#define WK_MAP_COMPLEX(X, name, ...) WK_AS_PLAIN(X, name, WK_COMPLEX128, wk_complex, __VA_ARGS__)
#define WK_MAP_TEST(X, name, ...)                                                                                      \
  WK_AS_FLOAT(X, name, uint8_t, __VA_ARGS__)                                                                           \
  WK_AS_DOUBLE(X, name, uint8_t, __VA_ARGS__) WK_AS_INT64(X, name, uint8_t, __VA_ARGS__)

#define WK_ITEMS_DOUBLE WK_MAP_DOUBLE
#define WK_ITEMS_COMPLEX WK_MAP_COMPLEX
#define WK_ITEMS_INTEGER(X, name, ...) WK_AS_PLAIN(X, name, WK_INT64, int64_t, __VA_ARGS__)
#define WK_ITEMS_FLOAT(X, name, ...)                                                                                   \
  WK_AS_PLAIN(X, name, WK_FLOAT32, float, __VA_ARGS__) WK_ITEMS_DOUBLE(X, name, __VA_ARGS__)
#ifdef WK_SLIM
#define WK_AS_CLONED_UNLESS_SLIM WK_AS_PLAIN
#else
#define WK_AS_CLONED_UNLESS_SLIM(X, name, dtype, T, ...) X(name, dtype, T, T, double, WK_CLONED, WK_CLONES, __VA_ARGS__)
#endif
#define WK_ITEMS_VECTOR(X, name, ...)                                                                                  \
  WK_AS_FLOAT(X, name, T, __VA_ARGS__) WK_AS_CLONED_UNLESS_SLIM(X, name, WK_FLOAT64, double, __VA_ARGS__)
#define WK_ITEMS_REAL(...) WK_ITEMS_FLOAT(__VA_ARGS__) WK_ITEMS_INTEGER(__VA_ARGS__)
#define WK_ITEMS_ANY(...) WK_ITEMS_REAL(__VA_ARGS__) WK_ITEMS_COMPLEX(__VA_ARGS__)
#define WK_ITEMS_BITS(X, name, ...)                                                                                    \
  WK_AS_PLAIN(X, name, WK_UINT8, uint8_t, __VA_ARGS__)                                                                 \
  WK_AS_PLAIN(X, name, WK_INT16, uint16_t, __VA_ARGS__)                                                                \
  WK_AS_CLONED_UNLESS_SLIM(X, name, WK_INT32, uint32_t, __VA_ARGS__)                                                   \
  WK_AS_PLAIN(X, name, WK_INT64, uint64_t, __VA_ARGS__) WK_AS_PLAIN(X, name, WK_COMPLEX128, wk_bits128, __VA_ARGS__)

#define WK_UNUSED __attribute__((unused))

#define WK_DEFINE_MAP_LOOP(name, dtype, Element, Result, Constant, define, list, ...)                                  \
  define(name##_##dtype, (int64_t n_, void *out_, const void *const *in_, const double *constants_), {                 \
    typedef Element T;                                                                                                 \
    const T *x_ = in_[0], *y_ = in_[1], *z_ = in_[2], *w_ = in_[3];                                                    \
    WK_UNUSED const Constant a = (Constant)constants_[0], b = (Constant)constants_[1], c = (Constant)constants_[2];    \
    WK_SIMD                                                                                                            \
    for (int64_t i_ = 0; i_ < n_; i_++) {                                                                              \
      WK_UNUSED const T x = x_[i_], y = y_[i_], z = z_[i_], w = w_[i_];                                                \
      ((Result *)out_)[i_] = (__VA_ARGS__);                                                                            \
    }                                                                                                                  \
  })

#define WK_DEFINE_ITEM_LOOP(name, dtype, Element, Result, Constant, define, list, ...)                                 \
  WK_INLINE void name##_##dtype##_item(const wk_frame *k, WK_UNUSED int64_t item) {                                    \
    WK_UNUSED typedef Element T;                                                                                       \
    __VA_ARGS__                                                                                                        \
  }                                                                                                                    \
  define(name##_##dtype, (const wk_frame *k, int64_t first, int64_t end), {                                            \
    for (int64_t item = first; item < end; item++) name##_##dtype##_item(k, item);                                     \
  })

#define WK_LIST_LOOP(name, dtype, Element, Result, Constant, define, list, ...) [dtype] = list(name##_##dtype),
#define WK_DTYPE_BIT(name, dtype, ...) | 1U << (dtype)

/* A BITS kernel is the only sort that has a loop for uint8. */
static inline bool wk_moves_bits(const wk_kernel *kernel) { return kernel->dtypes & 1U << WK_UINT8; }

enum { WK_YIELDS_REAL, WK_YIELDS_FLOAT = 0, WK_YIELDS_INTEGER = 0, WK_YIELDS_DOUBLE = 0, WK_YIELDS_COMPLEX = 0 };
enum { WK_YIELDS_WIDE, WK_YIELDS_TEST };

/* `text` is taken by the outermost macro, before the host's headers can expand anything in the code. */
#define WK_MAP_FROM(name, types, text, ...)                                                                            \
  WK_MAP_##types(WK_DEFINE_MAP_LOOP, name,                                                                             \
                 __VA_ARGS__) static wk_map_loops name##_loops = {WK_MAP_##types(WK_LIST_LOOP, name, 0)};              \
  WK_KERNEL_CALLED(name) = {#name, text, 0 WK_MAP_##types(WK_DTYPE_BIT, name, 0), WK_YIELDS_##types, name##_loops};    \
  WK_REGISTER_KERNEL(name, WK_MAP_ELEMENTS)

#define WK_MAP(name, types, ...) WK_MAP_FROM(name, types, #__VA_ARGS__, __VA_ARGS__)

#define WK_KERNEL(name, types, ...)                                                                                    \
  WK_ITEMS_##types(WK_DEFINE_ITEM_LOOP, name,                                                                          \
                   __VA_ARGS__) static wk_item_loops name##_loops = {WK_ITEMS_##types(WK_LIST_LOOP, name, 0)};         \
  WK_KERNEL_CALLED(name) = {#name, #__VA_ARGS__, 0 WK_ITEMS_##types(WK_DTYPE_BIT, name, 0), false, name##_loops};      \
  WK_REGISTER_KERNEL(name, WK_EACH_ITEM)

#define WK_REGISTER_KERNEL(name, routine)                                                                              \
  __attribute__((constructor)) static void name##_register_kernel(void) {                                              \
    static wk_kernel_entry entry = {&name##_kernel, routine, NULL};                                                    \
    entry.next = wk_kernels;                                                                                           \
    wk_kernels = &entry;                                                                                               \
  }

#endif
