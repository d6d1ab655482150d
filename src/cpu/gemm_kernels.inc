/* The body of a wk_gemm_kernels, which gemm_kernels.c includes once for each element type and instruction set. It
   is given, and undefines at the end:

     NAME(x)   a name that is unique to this copy       TARGET    the attribute that picks the instruction set
     T         the element type                          LANES     elements in a vector
     VECTORS   the width of a register tile              HALVES    defined where T is float
     LOAD_PART(from, count), STORE_PART(to, count, v), FROM_FLOAT16(from)   optional; single instructions for these */

#define INLINE TARGET static inline __attribute__((always_inline))
#define APART TARGET static __attribute__((noinline))
#define vector NAME(vector)
typedef T vector __attribute__((vector_size(LANES * sizeof(T)), aligned(sizeof(T)), may_alias));
typedef __typeof__(_Generic((T)0, float
                            : (int32_t)0, default
                            : (int64_t)0)) NAME(lane_numbers) __attribute__((vector_size(LANES * sizeof(T)), unused));

#ifndef LOAD_PART
#define LOAD_PART NAME(load_ragged)
#define STORE_PART NAME(store_ragged)
APART vector LOAD_PART(const T *from, int64_t count) {
  vector v = {0};
  UNROLLED(i, LANES - 1) if (i < count) v[i] = from[i];
  return v;
}
APART void STORE_PART(T *to, int64_t count, vector v) { UNROLLED(i, LANES - 1) if (i < count) to[i] = v[i]; }
#endif

INLINE vector NAME(load_part)(const T *from, int64_t count) {
  return count >= LANES ? *(const vector *)from : (vector)LOAD_PART(from, count);
}

INLINE void NAME(store_part)(T *to, int64_t count, vector v) {
  if (count >= LANES)
    *(vector *)to = v;
  else
    STORE_PART(to, count, v);
}

#ifdef HALVES
APART vector NAME(widen_part)(const uint16_t *from, wk_dtype half, int64_t count) {
  vector v = {0};
  for (int64_t i = 0; i < count; i++) v[i] = half == WK_FLOAT16 ? wk_from_float16(from[i]) : wk_from_bfloat16(from[i]);
  return v;
}

INLINE vector NAME(widen)(const uint16_t *from, wk_dtype half, int64_t count) {
  typedef uint16_t halves __attribute__((vector_size(LANES * 2), aligned(2), may_alias));
  if (count >= LANES && half == WK_BFLOAT16)
    return (vector)(__builtin_convertvector(*(const halves *)from, NAME(lane_numbers)) << 16);
#ifdef FROM_FLOAT16
  if (count >= LANES) return (vector)FROM_FLOAT16(from);
#endif
  return NAME(widen_part)(from, half, wk_least(count, LANES));
}
#endif

/* Up to a vector of b's elements, from the one at `index`, followed by zeros. */
INLINE vector NAME(load_stored)(const void *data, WK_UNUSED wk_dtype half, int64_t index, int64_t count) {
#ifdef HALVES
  if (half) return NAME(widen)((const uint16_t *)data + index, half, count);
#endif
  return NAME(load_part)((const T *)data + index, count);
}

/* Interleaves the first halves, or the second halves, of two vectors. */
INLINE vector NAME(zip_low)(vector x, vector y) { return SHUFFLE(x, y, ZIP(LANES, 0)); }
INLINE vector NAME(zip_high)(vector x, vector y) { return SHUFFLE(x, y, ZIP(LANES, LANES / 2)); }

/* Partial sums of x in the even lanes and of y in the odd. Folding v[i] with v[i + n / 2] until one vector is left of
   n = LANES puts the total of each v[i] in lane i. */
INLINE vector NAME(fold)(vector x, vector y) { return NAME(zip_low)(x, y) + NAME(zip_high)(x, y); }

INLINE void NAME(finish)(const wk_gemm *part, int64_t row, int64_t column, int64_t count, vector sum) {
  sum *= (T)part->alpha;
  const T *addend = part->addend.data;
  if (addend) sum += (T)part->beta * NAME(load_part)(addend + row * part->addend.row_stride + column, count);
  NAME(store_part)((T *)part->out + row * part->out_stride + column, count, sum);
}

/* `rows` and `vectors` are constants, so the sums stay in registers. */
INLINE void NAME(tile)(const wk_gemm *part, wk_lookahead *ahead, int64_t row, const int rows, const int vectors) {
  const int64_t a_row = part->a.row_stride, a_step = part->a.column_stride, b_step = part->b.row_stride;
  const T *a = (const T *)part->a.data + row * a_row, *b = part->b.data;
  vector sums[WK_GEMM_ROWS][VECTORS];
  UNROLLED(i, rows) UNROLLED(j, vectors) {
    sums[i][j] = (vector){0};
    __builtin_prefetch((T *)part->out + (row + i) * part->out_stride + j * LANES, 1);
  }
  for (int64_t left = part->k; left > 0;) {
    stretch next = next_stretch(ahead, left, b);
    left -= next.steps;
    do {
      vector column[VECTORS];
      UNROLLED(j, vectors) column[j] = ((const vector *)b)[j];
      UNROLLED(i, rows) UNROLLED(j, vectors) sums[i][j] += a[i * a_row] * column[j];
      __builtin_prefetch(next.address, 0, 2);
      next.address += next.pace;
      a += a_step;
      b += b_step;
    } while (--next.steps);
  }
  /* A copy, as the compiler must assume that stores to out change *part. */
  const wk_gemm own = *part;
  UNROLLED(i, rows) UNROLLED(j, vectors) {
    NAME(finish)(&own, row + i, j * LANES, j + 1 < vectors ? LANES : own.n - j * LANES, sums[i][j]);
  }
}

INLINE void NAME(tiles)(const wk_gemm *part, wk_lookahead *ahead, const int vectors) {
  int64_t row = 0, m = part->m;
  for (; m - row >= WK_GEMM_ROWS; row += WK_GEMM_ROWS) NAME(tile)(part, ahead, row, WK_GEMM_ROWS, vectors);
  int64_t left = m - row;
  if (left & 4) NAME(tile)(part, ahead, row, 4, vectors);
  if (left & 2) NAME(tile)(part, ahead, row, 2, vectors);
  if (left & 1) NAME(tile)(part, ahead, m - 1, 1, vectors);
}

TARGET static void NAME(multiply)(const wk_gemm *part, wk_lookahead *ahead) {
  switch ((part->n + LANES - 1) / LANES) {
    case 1: NAME(tiles)(part, ahead, 1); break;
#if VECTORS == 4
    case 2: NAME(tiles)(part, ahead, 2); break;
    case 3: NAME(tiles)(part, ahead, 3); break;
#endif
    default: NAME(tiles)(part, ahead, VECTORS); break;
  }
}

/* Columns are taken STREAMS at a time, spaced so that the first folds can be made before the next are started. */
#define STREAMS (LANES < 4 ? LANES : 4)
#define GROUPS (LANES / STREAMS)

INLINE void NAME(dot_step)(const wk_gemm *part, wk_dtype half, const int64_t *starts, int64_t row, const int rows,
                           int64_t p, int64_t count, vector sums[][STREAMS]) {
  const int64_t size = half ? 2 : (int64_t)sizeof(T);
  vector columns[STREAMS];
  UNROLLED(j, STREAMS) {
    columns[j] = NAME(load_stored)(part->b.data, half, starts[j] + p, count);
    __builtin_prefetch((const char *)part->b.data + (starts[j] + p + LANES * part->b.column_stride) * size, 0, 2);
  }
  UNROLLED(i, rows) {
    vector a = NAME(load_part)((const T *)part->a.data + (row + i) * part->a.row_stride + p, count);
    UNROLLED(j, STREAMS) sums[i][j] += a * columns[j];
  }
}

/* One vector of results for each of `rows` rows. Lanes past the last column repeat it. */
INLINE void NAME(dot_rows)(const wk_gemm *part, wk_dtype half, int64_t column, int64_t row, const int rows) {
  const int64_t count = part->n - column, k = part->k;
  vector folded[2][GROUPS];
  UNROLLED(i, rows) UNROLLED(group, GROUPS) folded[i][group] = (vector){0};
  for (int group = 0; group < GROUPS && group < count; group++) {
    int64_t starts[STREAMS], p = 0;
    vector sums[2][STREAMS];
    UNROLLED(j, STREAMS) {
      starts[j] = (column + wk_least(group + j * GROUPS, count - 1)) * part->b.column_stride;
      UNROLLED(i, rows) sums[i][j] = (vector){0};
    }
    for (; k - p >= LANES; p += LANES) NAME(dot_step)(part, half, starts, row, rows, p, LANES, sums);
    if (p < k) NAME(dot_step)(part, half, starts, row, rows, p, k - p, sums);
    UNROLLED(i, rows) {
      HALVING(n, STREAMS) UNROLLED(j, n) sums[i][j] = NAME(fold)(sums[i][j], sums[i][j + n]);
      folded[i][group] = sums[i][0];
    }
  }
  UNROLLED(i, rows) {
    HALVING(n, GROUPS) UNROLLED(j, n) folded[i][j] = NAME(fold)(folded[i][j], folded[i][j + n]);
    NAME(finish)(part, row + i, column, count, folded[i][0]);
  }
}

INLINE void NAME(dots_of)(const wk_gemm *part, wk_dtype half) {
  for (int64_t column = 0; column < part->n; column += LANES) {
    for (int64_t row = 0; row + 1 < part->m; row += 2) NAME(dot_rows)(part, half, column, row, 2);
    if (part->m & 1) NAME(dot_rows)(part, half, column, part->m - 1, 1);
  }
}

TARGET static void NAME(dots)(const wk_gemm *part) {
#ifdef HALVES
  if (part->b_half) {
    NAME(dots_of)(part, part->b_half);
    return;
  }
#endif
  NAME(dots_of)(part, 0);
}

/* Adds `depth` rows of b, each times its element of a, to a vector of each row of out. */
INLINE void NAME(sweep_step)(const wk_gemm *part, wk_dtype half, const int depth, int64_t column, int64_t count) {
  const int64_t size = half ? 2 : (int64_t)sizeof(T);
  vector rows[SWEEP_DEPTH];
  UNROLLED(p, depth) {
    rows[p] = NAME(load_stored)(part->b.data, half, p * part->b.row_stride + column, count);
    __builtin_prefetch((const char *)part->b.data + ((p + SWEEP_DEPTH) * part->b.row_stride + column) * size, 0, 2);
  }
  for (int64_t i = 0; i < part->m; i++) {
    vector sum = {0};
    UNROLLED(p, depth) sum += ((const T *)part->a.data)[i * part->a.row_stride + p] * rows[p];
    NAME(finish)(part, i, column, count, sum);
  }
}

/* Takes `depth` rows off the front of the product. */
INLINE void NAME(sweep_rows)(wk_gemm *rest, wk_dtype half, const int depth) {
  int64_t column = 0;
  for (; rest->n - column >= LANES; column += LANES) NAME(sweep_step)(rest, half, depth, column, LANES);
  if (column < rest->n) NAME(sweep_step)(rest, half, depth, column, rest->n - column);
  rest->k -= depth;
  rest->a.data = (const T *)rest->a.data + depth;
  rest->b.data = (const char *)rest->b.data + depth * rest->b.row_stride * (half ? 2 : (int64_t)sizeof(T));
  rest->addend = (wk_matrix){rest->out, rest->out_stride, 1};
  rest->beta = 1;
}

INLINE void NAME(sweep_of)(wk_gemm rest, wk_dtype half) {
  while (rest.k >= SWEEP_DEPTH) NAME(sweep_rows)(&rest, half, SWEEP_DEPTH);
  while (rest.k > 0) NAME(sweep_rows)(&rest, half, 1);
}

TARGET static void NAME(sweep)(const wk_gemm *part) {
#ifdef HALVES
  if (part->b_half) {
    NAME(sweep_of)(*part, part->b_half);
    return;
  }
#endif
  NAME(sweep_of)(*part, 0);
}

/* Zipping v[i] with v[i + LANES / 2], log2(LANES) times over, transposes a square. */
INLINE void NAME(transpose)(vector *v) {
  HALVING(round, LANES) {
    vector zipped[LANES];
    UNROLLED(i, LANES / 2) {
      zipped[2 * i] = NAME(zip_low)(v[i], v[i + LANES / 2]);
      zipped[2 * i + 1] = NAME(zip_high)(v[i], v[i + LANES / 2]);
    }
    UNROLLED(i, LANES) v[i] = zipped[i];
  }
}

INLINE void NAME(pack_square)(T *to, int64_t stride, wk_matrix from, wk_dtype half, wk_block block) {
  vector square[LANES];
  int64_t index = block.column * from.column_stride + block.row;
  UNROLLED(j, LANES) {
    square[j] = j < block.columns ? NAME(load_stored)(from.data, half, index, block.rows) : (vector){0};
    index += from.column_stride;
  }
  NAME(transpose)(square);
  UNROLLED(i, LANES) if (i < block.rows) * (vector *)(to + (block.row + i) * stride + block.column) = square[i];
}

TARGET static void NAME(pack)(void *to, int64_t stride, wk_matrix from, wk_dtype half, int64_t rows, int64_t columns) {
  if (from.column_stride == 1) {
    for (int64_t i = 0; i < rows; i++)
      for (int64_t j = 0; j < columns; j += LANES)
        *(vector *)((T *)to + i * stride + j) =
            NAME(load_stored)(from.data, half, i * from.row_stride + j, columns - j);
    return;
  }
  for (int64_t j = 0; j < columns; j += LANES) {
    int64_t i = 0;
    if (!half && columns - j >= LANES)
      for (; rows - i >= LANES; i += LANES) NAME(pack_square)(to, stride, from, 0, (wk_block){i, LANES, j, LANES});
    for (; i < rows; i += LANES) NAME(pack_square)(to, stride, from, half, (wk_block){i, rows - i, j, columns - j});
  }
}

static const wk_gemm_kernels NAME(kernels) = {LANES,      (LANES * VECTORS), NAME(multiply),
                                              NAME(dots), NAME(sweep),       NAME(pack)};

#undef INLINE
#undef APART
#undef vector
#undef STREAMS
#undef GROUPS
#undef NAME
#undef TARGET
#undef T
#undef LANES
#undef VECTORS
#undef HALVES
#undef LOAD_PART
#undef STORE_PART
#undef FROM_FLOAT16
