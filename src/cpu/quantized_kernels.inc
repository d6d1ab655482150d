/* The loops of a quantised product, which quantized_kernels.c includes once for each instruction set. It is given, and
   undefines at the end:

     NAME(x), TARGET, LANES   as in gemm_kernels.inc
     TALL                     rows in a register tile, which is two vectors wide
     DOT(sum, codes, x, bits) adds to each lane of sum its four unsigned codes times the four signed bytes of x
     CENTRES(bits)            whether DOT has already taken the offset from the codes
     SCALES(from)             a vector of float16 as floats */

#define INLINE TARGET static inline __attribute__((always_inline))
#define words NAME(words)
#define reals NAME(reals)
typedef int32_t words __attribute__((vector_size(LANES * 4), aligned(1), may_alias));
typedef float reals __attribute__((vector_size(LANES * 4), aligned(4), may_alias));

/* The columns of the product that one vector covers. */
typedef struct NAME(strip) {
  const uint8_t *scales, *lines;
} NAME(strip);

INLINE words NAME(codes)(const uint8_t *lines, const int bits, const int64_t step) {
  if (bits == 8) return *(const words *)(lines + step * WK_BLOCK_LINE);
  const words low = *(const words *)(lines + step / 2 * WK_BLOCK_LINE) >> (step % 2 * 4) & 0x0F0F0F0F;
  if (bits == 4) return low;
  const words pairs = *(const words *)(lines + (4 + step / 4) * WK_BLOCK_LINE);
  return low | ((step % 4 == 3 ? pairs >> 2 : pairs << (4 - step % 4 * 2)) & 0x30303030);
}

TARGET static __attribute__((noinline)) void NAME(finish_ragged)(const wk_quantized_product *p, int64_t row,
                                                                 int64_t column, reals sum) {
  for (int64_t i = 0, at = column; at < p->n; i++, at++)
    p->out.data[row * p->out.row_stride + at] =
        sum[i] * (p->gains ? p->gains[at] : 1) + (p->addend.data ? p->addend.data[row * p->addend.row_stride + at * p->addend.column_stride] : 0);
}

INLINE void NAME(finish)(const wk_quantized_product *p, int64_t row, int64_t column, reals sum) {
  if (column + LANES > p->n) {
    NAME(finish_ragged)(p, row, column, sum);
    return;
  }
  if (p->gains) sum *= *(const reals *)(p->gains + column);
  if (p->addend.data) {
    const float *addend = p->addend.data + row * p->addend.row_stride;
    if (p->addend.column_stride)
      sum += *(const reals *)(addend + column);
    else
      sum += *addend;
  }
  *(reals *)(p->out.data + row * p->out.row_stride + column) = sum;
}

/* The constants that shape a tile, so that its sums stay in registers. */
typedef struct NAME(tiling) {
  int bits, rows, vectors;
} NAME(tiling);

/* Each group also prefetches some lines from `ahead` on. */
INLINE void NAME(tile)(const wk_quantized_product *p, const NAME(tiling) t, int64_t row, int64_t column,
                       const uint8_t *ahead) {
  const int64_t bytes = wk_block_bytes(t.bits), pitch = p->a.row_stride, groups = p->groups;
  const int64_t pace = t.rows == TALL ? TALL_PACE : bytes * t.vectors * LANES / WK_BLOCK_ROWS;
  const float *a = p->a.data + row * pitch;
  NAME(strip) strips[2];
  reals totals[TALL][2];
  UNROLLED(j, t.vectors) {
    const int64_t first = column + j * LANES < p->n ? column + j * LANES : column;
    const uint8_t *block = p->blocks + first / WK_BLOCK_ROWS * groups * bytes;
    strips[j] = (NAME(strip)){block + first % WK_BLOCK_ROWS * 2, block + wk_block_place(0, first % WK_BLOCK_ROWS)};
    UNROLLED(i, t.rows) totals[i][j] = (reals){0};
  }
  for (int64_t at = 0; at < groups * bytes; at += bytes, a += WK_ROUNDED_FLOATS, ahead += pace) {
    words sums[TALL][2];
    UNROLLED(line, (pace + WK_BLOCK_LINE - 1) / WK_BLOCK_LINE) __builtin_prefetch(ahead + line * WK_BLOCK_LINE, 0, 2);
    UNROLLED(i, t.rows) {
      const words start = (words){0} + ((const wk_rounded *)(a + i * pitch))->sum;
      UNROLLED(j, t.vectors) sums[i][j] = CENTRES(t.bits) ? (words){0} : start << (t.bits - 1);
    }
    UNROLLED(step, WK_BLOCK_STEPS) {
      words codes[2];
      UNROLLED(j, t.vectors) codes[j] = NAME(codes)(strips[j].lines + at, t.bits, step);
      UNROLLED(i, t.rows) {
        const words x = (words){0} + ((const four_bytes *)(a + i * pitch))[step];
        UNROLLED(j, t.vectors) sums[i][j] = (words)DOT(sums[i][j], codes[j], x, t.bits);
      }
    }
    UNROLLED(j, t.vectors) {
      const reals scales = (reals)SCALES(strips[j].scales + at);
      UNROLLED(i, t.rows)
      totals[i][j] += __builtin_convertvector(sums[i][j], reals) * scales * ((const wk_rounded *)(a + i * pitch))->scale;
    }
  }
  /* A copy, as the compiler must assume that stores to out change *p. */
  const wk_quantized_product own = *p;
  UNROLLED(i, t.rows) UNROLLED(j, t.vectors) NAME(finish)(&own, row + i, column + j * LANES, totals[i][j]);
}

/* One row reads the weights as a single stream. More rows fetch the next columns while they work on these. */
INLINE void NAME(tiles)(const wk_quantized_product *p, const int bits) {
  const int vectors = LANES == WK_BLOCK_ROWS && p->m == 1 ? 1 : 2;
  const int64_t column_bytes = p->groups * wk_block_bytes(bits) / WK_BLOCK_ROWS;
  for (int64_t column = 0; column < p->n; column += (int64_t)vectors * LANES) {
    const uint8_t *own = p->blocks + column * column_bytes, *next = own + column_bytes * 2 * LANES;
    int64_t row = 0;
    for (int64_t fetched = 0; row + TALL <= p->m; row += TALL, fetched += p->groups * TALL_PACE)
      NAME(tile)(p, (NAME(tiling)){bits, TALL, 2}, row, column, fetched < next - own ? next + fetched : own);
    for (; TALL > 2 && row + 2 <= p->m; row += 2) NAME(tile)(p, (NAME(tiling)){bits, 2, 2}, row, column, next);
    for (int j = 0; row < p->m && j < vectors && column + (int64_t)j * LANES < p->n; j += LANES < WK_BLOCK_ROWS ? 2 : 1)
      NAME(tile)(p, (NAME(tiling)){bits, 1, LANES < WK_BLOCK_ROWS ? 2 : 1}, row, column + (int64_t)j * LANES,
                 own + STREAM_AHEAD);
  }
}

TARGET static void NAME(multiply)(const wk_quantized_product *p) {
  switch (p->bits) {
    case 4: NAME(tiles)(p, 4); break;
    case 6: NAME(tiles)(p, 6); break;
    default: NAME(tiles)(p, 8); break;
  }
}

#undef INLINE
#undef words
#undef reals
#undef NAME
#undef TARGET
#undef LANES
#undef TALL
#undef DOT
#undef CENTRES
#undef SCALES
