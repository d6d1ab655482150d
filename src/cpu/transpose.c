#include "cpu/transpose.h"

#include "cpu/kernel.h"

enum { SIDE = WK_TRANSPOSED_SIDE, AHEAD_BYTES = 192 /* the processor cannot follow so many rows by itself */ };

#define ZIP_LOW(x, y) __builtin_shufflevector(x, y, 0, 8, 1, 9, 4, 12, 5, 13)
#define ZIP_HIGH(x, y) __builtin_shufflevector(x, y, 2, 10, 3, 11, 6, 14, 7, 15)

/* Two rounds of zips transpose the squares of 4 in each half, and the halves are then exchanged. */
#define DEFINE_TRANSPOSE(name, T)                                                                                      \
  typedef T name##_row __attribute__((vector_size(SIDE * sizeof(T)), aligned(sizeof(T)), may_alias));                  \
  WK_INLINE void name##_square(char *to, int64_t to_bytes, const char *from, int64_t from_bytes) {                     \
    name##_row v[SIDE];                                                                                                \
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < SIDE; i++) {                                                       \
      __builtin_prefetch(from + i * from_bytes + AHEAD_BYTES);                                                         \
      __builtin_prefetch(to + i * to_bytes + AHEAD_BYTES, 1);                                                          \
      v[i] = *(const name##_row *)(from + i * from_bytes);                                                             \
    }                                                                                                                  \
    _Pragma("GCC unroll 2") for (int64_t i = 0; i < SIDE; i += 4) {                                                    \
      const name##_row a = v[i], b = v[i + 1], c = v[i + 2], d = v[i + 3];                                             \
      v[i] = ZIP_LOW(ZIP_LOW(a, c), ZIP_LOW(b, d));                                                                    \
      v[i + 1] = ZIP_HIGH(ZIP_LOW(a, c), ZIP_LOW(b, d));                                                               \
      v[i + 2] = ZIP_LOW(ZIP_HIGH(a, c), ZIP_HIGH(b, d));                                                              \
      v[i + 3] = ZIP_HIGH(ZIP_HIGH(a, c), ZIP_HIGH(b, d));                                                             \
    }                                                                                                                  \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < 4; i++) {                                                          \
      *(name##_row *)(to + i * to_bytes) = __builtin_shufflevector(v[i], v[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);          \
      *(name##_row *)(to + (i + 4) * to_bytes) = __builtin_shufflevector(v[i], v[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);  \
    }                                                                                                                  \
  }                                                                                                                    \
  WK_CLONED(name, (const wk_transposition *t), {                                                                       \
    const wk_transposition own = *t;                                                                                   \
    const int64_t size = sizeof(T);                                                                                    \
    for (int64_t i = 0; i < own.rows; i += SIDE) {                                                                     \
      for (int64_t j = 0; j < own.columns; j += SIDE) {                                                                \
        const int64_t row = wk_step_back(i, own.rows), column = wk_step_back(j, own.columns);                          \
        name##_square((char *)own.to + (row * own.to_stride + column) * size, own.to_stride * size,                    \
                      (const char *)own.from + (column * own.from_stride + row) * size, own.from_stride * size);       \
      }                                                                                                                \
    }                                                                                                                  \
  })

DEFINE_TRANSPOSE(bytes_1, uint8_t)
DEFINE_TRANSPOSE(bytes_2, uint16_t)
DEFINE_TRANSPOSE(bytes_4, uint32_t)
DEFINE_TRANSPOSE(bytes_8, uint64_t)

void wk_cpu_transpose(const wk_transposition *t) {
  static void (*const loops[][WK_ISA_COUNT])(const wk_transposition *) = {WK_CLONES(bytes_1), WK_CLONES(bytes_2),
                                                                          WK_CLONES(bytes_4), WK_CLONES(bytes_8)};
  loops[__builtin_ctzll((uint64_t)t->size)][wk_cpu_isa](t);
}
