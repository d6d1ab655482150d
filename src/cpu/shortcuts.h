/* Maps that have quicker loops on the cpu for some inputs. To operators and other devices they are plain maps.

   WK_MAP_WITH_SHORTCUT(name, expression, condition, shortcut) is WK_MAP(name, FLOAT, expression), for an expression
   that would not vectorise. Each element that meets `condition` gets `shortcut` instead, which must be harmless for
   the others. WK_MAP_WITH_FLOAT_SHORTCUT is the same for a shortcut that has only a float's precision, and
   WK_MAP_WITH_WIDE_SHORTCUT for a map that computes in double whatever the dtype.

   WK_MAP_NARROW(name, types, narrow, expression) is WK_MAP with more loops, which spare small integers the trip through
   int64 where the operands and the result have one dtype. `narrow` is MASKS (bool), WORDS (uint8, int32) or BOTH.
   WK_MAP_COMPLEX_PAIRS(name, expression) does the same for complex64 and an expression in x and y. */
#ifndef WK_CPU_SHORTCUTS_H
#define WK_CPU_SHORTCUTS_H

#include "cpu/kernel.h"

typedef struct wk_shortcut {
  wk_map_loop *general[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *condition[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *shortcut[WK_DTYPE_COUNT][WK_ISA_COUNT];
} wk_shortcut;

static inline void wk_map_part(wk_map_loop *loop, int64_t n, void *out, const void *const *in, int64_t offset,
                               const double *constants) {
  const void *part[WK_MAP_INPUTS];
  for (int i = 0; i < WK_MAP_INPUTS; i++) part[i] = (const char *)in[i] + offset;
  loop(n, out, part, constants);
}

/* A block with both sorts of element is put together apart, as `out` may be an input. */
static inline void wk_take_shortcut(const wk_shortcut *loops, wk_dtype dtype, int64_t n, void *out,
                                    const void *const *in, const double *constants) {
  enum { BLOCK = 512 };
  int64_t size = wk_dtypes[dtype].size;
  if (!loops->shortcut[dtype][wk_cpu_isa]) {
    loops->general[dtype][wk_cpu_isa](n, out, in, constants);
    return;
  }
  for (int64_t first = 0; first < n; first += BLOCK) {
    int64_t count = n - first < BLOCK ? n - first : BLOCK;
    uint8_t met[BLOCK + 1];
    _Alignas(64) char mixed[BLOCK * sizeof(double)];
    wk_map_part(loops->condition[dtype][wk_cpu_isa], count, met, in, first * size, constants);
    const uint8_t *end = met + count, *unmet = memchr(met, 0, (size_t)count);
    char *to = unmet ? mixed : (char *)out + first * size;
    if (memchr(met, 1, (size_t)count))
      wk_map_part(loops->shortcut[dtype][wk_cpu_isa], count, to, in, first * size, constants);
    for (met[count] = 1; unmet;) {
      int64_t at = unmet - met, run = 1;
      while (!unmet[run]) run++;
      wk_map_part(loops->general[dtype][wk_cpu_isa], run, to + at * size, in, (first + at) * size, constants);
      unmet = memchr(unmet + run, 0, (size_t)(end - unmet - run));
    }
    if (to == mixed) memcpy((char *)out + first * size, mixed, (size_t)(count * size));
  }
}

#define WK_DESCRIBE_MAP(name, types, text, ...)                                                                        \
  static wk_map_loops name##_loops = {__VA_ARGS__};                                                                    \
  WK_KERNEL_CALLED(name) = {#name, text, 0 WK_MAP_##types(WK_DTYPE_BIT, name, 0), WK_YIELDS_##types, name##_loops};    \
  WK_REGISTER_KERNEL(name, WK_MAP_ELEMENTS)

/* A shortcut pays only if it is vectorised, which a slim build's baseline is not. */
#if defined __x86_64__ && defined WK_SLIM
#define WK_AVX2_ONLY(name, parameters, ...) WK_TARGET_AVX2 static void name##_avx2 parameters __VA_ARGS__
#define WK_DEFINE_SHORTCUT(name, dtype, Element, Result, Constant, define, ...)                                        \
  WK_DEFINE_MAP_LOOP(name, dtype, Element, Result, Constant, WK_AVX2_ONLY, __VA_ARGS__)
#define WK_LIST_SHORTCUT(name, dtype, ...) [dtype] = {NULL, name##_##dtype##_avx2, name##_##dtype##_avx2},
#else
#define WK_DEFINE_SHORTCUT WK_DEFINE_MAP_LOOP
#define WK_LIST_SHORTCUT WK_LIST_LOOP
#endif

#define WK_ITEMS_WIDE WK_ITEMS_DOUBLE
#define WK_CONDITION_WIDE(X, name, ...) WK_AS_DOUBLE(X, name, uint8_t, __VA_ARGS__)
#define WK_CONDITION_FLOAT(X, name, ...)                                                                               \
  WK_AS_FLOAT(X, name, uint8_t, __VA_ARGS__) WK_CONDITION_WIDE(X, name, __VA_ARGS__)

#define WK_DEFINE_CHOOSING_LOOP(name, dtype, ...)                                                                      \
  WK_UNCLONED(name##_##dtype, (int64_t n, void *out, const void *const *in, const double *constants),                  \
              { wk_take_shortcut(&name##_choices, dtype, n, out, in, constants); })

#define WK_SHORTCUT_FROM(name, types, text, expression, condition, shortcut)                                           \
  WK_ITEMS_##types(WK_DEFINE_MAP_LOOP, name##_general, expression)                                                     \
      WK_CONDITION_##types(WK_DEFINE_SHORTCUT, name##_condition, condition)                                            \
          WK_MAP_##types(WK_DEFINE_SHORTCUT, name##_shortcut, shortcut) static const wk_shortcut name##_choices = {    \
              {WK_ITEMS_##types(WK_LIST_LOOP, name##_general, 0)},                                                     \
              {WK_CONDITION_##types(WK_LIST_SHORTCUT, name##_condition, 0)},                                           \
              {WK_MAP_##types(WK_LIST_SHORTCUT, name##_shortcut, 0)}};                                                 \
  WK_ITEMS_##types(WK_DEFINE_CHOOSING_LOOP, name, 0)                                                                   \
      WK_DESCRIBE_MAP(name, types, text, WK_ITEMS_##types(WK_LIST_LOOP, name, 0))

#define WK_MAP_WITH_SHORTCUT(name, expression, ...) WK_SHORTCUT_FROM(name, FLOAT, #expression, expression, __VA_ARGS__)
#define WK_MAP_WITH_WIDE_SHORTCUT(name, expression, ...)                                                               \
  WK_SHORTCUT_FROM(name, WIDE, #expression, expression, __VA_ARGS__)
#define WK_MAP_WITH_FLOAT_SHORTCUT(name, expression, condition, shortcut)                                              \
  WK_SHORTCUT_FROM(name, FLOAT, #expression, expression, sizeof(T) == sizeof(float) && (condition),                    \
                   sizeof(T) == sizeof(float) ? (T)(shortcut) : 0)

#define WK_AS_NARROW(X, name, dtype, T, ...) X(name, dtype, T, T, T, WK_CLONED, WK_CLONES, __VA_ARGS__)
#define WK_NARROW_MASKS(X, name, ...) WK_AS_NARROW(X, name, WK_BOOL, uint8_t, __VA_ARGS__)
#define WK_NARROW_WORDS(X, name, ...)                                                                                  \
  WK_AS_NARROW(X, name, WK_UINT8, uint8_t, __VA_ARGS__) WK_AS_NARROW(X, name, WK_INT32, int32_t, __VA_ARGS__)
#define WK_NARROW_BOTH(...) WK_NARROW_MASKS(__VA_ARGS__) WK_NARROW_WORDS(__VA_ARGS__)

#define WK_MAP_NARROW(name, types, narrow, expression)                                                                 \
  WK_MAP_##types(WK_DEFINE_MAP_LOOP, name, expression) WK_NARROW_##narrow(WK_DEFINE_MAP_LOOP, name, expression)        \
      WK_DESCRIBE_MAP(name, types, #expression,                                                                        \
                      WK_MAP_##types(WK_LIST_LOOP, name, 0) WK_NARROW_##narrow(WK_LIST_LOOP, name, 0))

/* The elements of complex64 are widened inside the loop, which reads and writes parts so that it is vectorised. */
#define WK_MAP_COMPLEX_PAIRS(name, expression)                                                                         \
  WK_MAP_COMPLEX(WK_DEFINE_MAP_LOOP, name, expression)                                                                 \
  WK_INLINE void name##_pair(float *out, const float *x_, const float *y_) {                                           \
    WK_UNUSED const wk_complex x = {x_[0], x_[1]}, y = {y_[0], y_[1]}, result = (expression);                          \
    out[0] = (float)result.re;                                                                                         \
    out[1] = (float)result.im;                                                                                         \
  }                                                                                                                    \
  WK_CLONED(name##_pairs, (int64_t n, void *out, const void *const *in, WK_UNUSED const double *constants), {          \
    const float *x = in[0], *y = in[1];                                                                                \
    WK_SIMD                                                                                                            \
    for (int64_t i = 0; i < n; i++) name##_pair((float *)out + 2 * i, x + 2 * i, y + 2 * i);                           \
  })                                                                                                                   \
  WK_DESCRIBE_MAP(name, COMPLEX, #expression, [WK_COMPLEX64] = WK_CLONES(name##_pairs),                                \
                  WK_MAP_COMPLEX(WK_LIST_LOOP, name, 0))

#endif
