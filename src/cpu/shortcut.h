/* Maps with a shortcut, for functions whose general case would not vectorise.

   WK_MAP_WITH_SHORTCUT(name, expression, condition, shortcut) is WK_MAP(name, FLOAT, expression), except that the cpu
   computes `shortcut` instead for each block of elements that all meet `condition`. */
#ifndef WK_CPU_SHORTCUT_H
#define WK_CPU_SHORTCUT_H

#include "cpu/kernel.h"

typedef struct wk_shortcut {
  wk_map_loop *general[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *condition[WK_DTYPE_COUNT][WK_ISA_COUNT];
  wk_map_loop *shortcut[WK_DTYPE_COUNT][WK_ISA_COUNT];
} wk_shortcut;

static inline void wk_take_shortcut(const wk_shortcut *loops, wk_dtype dtype, int64_t n, void *out,
                                    const void *const *in, const double *constants) {
  enum { BLOCK = 512 };
  int size = wk_dtypes[dtype].size;
  for (int64_t first = 0; first < n; first += BLOCK) {
    int64_t count = n - first < BLOCK ? n - first : BLOCK;
    const void *block[WK_MAP_INPUTS];
    for (int i = 0; i < WK_MAP_INPUTS; i++) block[i] = (const char *)in[i] + first * size;
    uint8_t met[BLOCK];
    loops->condition[dtype][wk_cpu_isa](count, met, block, constants);
    wk_map_loop *loop = (memchr(met, 0, (size_t)count) ? loops->general : loops->shortcut)[dtype][wk_cpu_isa];
    loop(count, (char *)out + first * size, block, constants);
  }
}

#define WK_MAP_CONDITION(X, name, ...)                                                                                 \
  WK_AS_FLOAT(X, name, uint8_t, __VA_ARGS__) WK_AS_DOUBLE(X, name, uint8_t, __VA_ARGS__)

#define WK_DEFINE_CHOOSING_LOOP(name, dtype, ...)                                                                      \
  WK_UNCLONED(name##_##dtype, (int64_t n, void *out, const void *const *in, const double *constants),                  \
              { wk_take_shortcut(&name##_choices, dtype, n, out, in, constants); })

#define WK_MAP_WITH_SHORTCUT(name, expression, condition, shortcut)                                                    \
  WK_ITEMS_FLOAT(WK_DEFINE_MAP_LOOP, name##_general, expression)                                                       \
  WK_MAP_CONDITION(WK_DEFINE_MAP_LOOP, name##_condition, condition)                                                    \
  WK_MAP_FLOAT(WK_DEFINE_MAP_LOOP, name##_shortcut, shortcut)                                                          \
  static const wk_shortcut name##_choices = {{WK_ITEMS_FLOAT(WK_LIST_LOOP, name##_general, 0)},                        \
                                             {WK_MAP_CONDITION(WK_LIST_LOOP, name##_condition, 0)},                    \
                                             {WK_MAP_FLOAT(WK_LIST_LOOP, name##_shortcut, 0)}};                        \
  WK_ITEMS_FLOAT(WK_DEFINE_CHOOSING_LOOP, name, 0)                                                                     \
  static wk_map_loops name##_loops = {WK_ITEMS_FLOAT(WK_LIST_LOOP, name, 0)};                                          \
  const wk_kernel name##_kernel = {#name, #expression, 0 WK_MAP_FLOAT(WK_DTYPE_BIT, name, 0), false, name##_loops};    \
  WK_REGISTER_KERNEL(name, WK_MAP_ELEMENTS)

#endif
