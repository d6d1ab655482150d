#include "cpu/short_rows.h"

#include <string.h>

#include "cpu/kernel.h"

typedef uint64_t words __attribute__((vector_size(32)));

#define REPEAT(T, ones)                                                                                                \
  case sizeof(T): {                                                                                                    \
    T element;                                                                                                         \
    memcpy(&element, from, sizeof element);                                                                            \
    return element * (ones);                                                                                           \
  }

WK_INLINE uint64_t repeated_word(const char *from, int64_t size) {
  switch (size) {
    REPEAT(uint8_t, 0x0101010101010101ULL)
    REPEAT(uint16_t, 0x0001000100010001ULL)
    REPEAT(uint32_t, 0x0000000100000001ULL)
    default: REPEAT(uint64_t, 1ULL)
  }
}

/* The two may be the same place. */
WK_INLINE void move(char *to, const char *from, const int64_t bytes) {
  words moved;
  memcpy(&moved, from, (size_t)bytes);
  memcpy(to, &moved, (size_t)bytes);
}

/* A row is covered by moves of a fixed size, of which the last overlaps the one before. */
WK_INLINE void move_by(wk_short_rows c, const int64_t step) {
  const int64_t last = c.bytes - step, before = step < (int64_t)sizeof(words) ? 1 : last;
  for (; c.repeated && c.rows > 0; c.rows--, c.to += c.to_stride, c.from += c.from_stride) {
    const words pattern = (words){0} + repeated_word(c.from, c.repeated);
    for (int64_t at = 0; at < before; at += step) memcpy(c.to + at, &pattern, (size_t)step);
    memcpy(c.to + last, &pattern, (size_t)step);
  }
  for (; c.rows > 0; c.rows--, c.to += c.to_stride, c.from += c.from_stride) {
    for (int64_t at = 0; at < before; at += step) move(c.to + at, c.from + at, step);
    move(c.to + last, c.from + last, step);
  }
}

WK_CLONED(copy_rows, (const wk_short_rows *copy), {
  if (copy->bytes >= 32)
    move_by(*copy, 32);
  else if (copy->bytes >= 16)
    move_by(*copy, 16);
  else if (copy->bytes >= 8)
    move_by(*copy, 8);
  else
    move_by(*copy, WK_SHORTEST_ROW_BYTES);
})

void wk_cpu_copy_short_rows(const wk_short_rows *copy) {
  static void (*const loops[])(const wk_short_rows *) = WK_CLONES(copy_rows);
  loops[wk_cpu_isa](copy);
}
