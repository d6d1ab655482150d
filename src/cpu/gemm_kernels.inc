/* The body of a wk_gemm_kernels, which gemm_kernels.c includes once for each element type and instruction set. It
   is given, and undefines at the end:

     NAME(x)   a name that is unique to this copy       TARGET    the attribute that picks the instruction set
     T         the element type                          LANES     elements in a vector
     VECTORS   the width of a register tile              HALVES    defined where T is float
     LOAD_PART(from, count), STORE_PART(to, count, v), FROM_FLOAT16(from)   optional; single instructions for these
     MULTIPLY_ADD(sum, x, v)   optional; another step for the tiles, which are then all that is defined */

#define INLINE TARGET static inline __attribute__((always_inline))
#define APART TARGET static __attribute__((noinline))
#define vector NAME(vector)
typedef T vector __attribute__((vector_size(LANES * sizeof(T)), aligned(sizeof(T)), may_alias));
typedef __typeof__(_Generic((T)0, float
                            : (int32_t)0, default
                            : (int64_t)0)) NAME(lane_numbers) __attribute__((vector_size(LANES * sizeof(T)), unused));

#ifdef MULTIPLY_ADD
#define TILES_ONLY
#else
#define MULTIPLY_ADD(sum, x, v) ((sum) + (x) * (v))
#endif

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

APART void NAME(finish_row)(const wk_gemm *part, int64_t row, const vector *sums) {
  for (int64_t column = 0; column < part->n; column += LANES)
    NAME(finish)(part, row, column, part->n - column, *sums++);
}

/* The shape is a constant, so the sums stay in registers. */
INLINE void NAME(tile)(const wk_gemm *part, wk_lookahead *ahead, const wk_gemm_tables *tables, int64_t row,
                       const tile_shape shape) {
  const int rows = shape.rows, vectors = shape.vectors;
  const int64_t a_row = part->a.row_stride, a_step = part->a.column_stride, b_step = part->b.row_stride;
  const T *a = part->a.data, *b = part->b.data, *a_rows[TALL_ROWS];
  const wk_gemm_step *step = shape.tabled ? tables->steps : NULL;
  vector sums[TALL_ROWS][VECTORS];
  UNROLLED(i, rows) {
    if (shape.tabled) a_rows[i] = opaque(a + tables->a_rows[row + i]);
    UNROLLED(j, vectors) {
      sums[i][j] = (shape.tabled && tables->starts ? (T)tables->starts[row + i] : 0) - (vector){0};
      __builtin_prefetch((T *)part->out + (row + i) * part->out_stride + j * LANES, 1);
    }
  }
  a += row * a_row;
  for (int64_t left = part->k; left > 0;) {
    stretch next = next_stretch(ahead, left, b);
    left -= next.steps;
    const wk_gemm_step *end = shape.tabled ? step + next.steps : NULL;
    do {
      const vector *b_row = (const vector *)(shape.tabled ? b + step->b : b);
      vector column[VECTORS];
      UNROLLED(j, vectors) column[j] = b_row[j];
      UNROLLED(i, rows) {
        const T x = shape.tabled ? a_rows[i][step->a] : a[i * a_row];
        UNROLLED(j, vectors) sums[i][j] = MULTIPLY_ADD(sums[i][j], x, column[j]);
      }
      __builtin_prefetch(next.address, 0, 2);
      next.address += next.pace;
      if (!shape.tabled) a += a_step, b += b_step;
    } while (shape.tabled ? ++step < end : --next.steps > 0);
  }
  if (SAVES_SPACE && (rows < WK_GEMM_ROWS || vectors < VECTORS || LANES * sizeof(T) == 16)) {
    UNROLLED(i, rows) {
      vector held[VECTORS];
      UNROLLED(j, vectors) held[j] = sums[i][j];
      NAME(finish_row)(part, row + i, held);
    }
    return;
  }
  /* A copy, as the compiler must assume that stores to out change *part. */
  const wk_gemm own = *part;
  UNROLLED(i, rows) UNROLLED(j, vectors) {
    NAME(finish)(&own, row + i, j * LANES, j + 1 < vectors ? LANES : own.n - j * LANES, sums[i][j]);
  }
}

INLINE void NAME(tiles)(const wk_gemm *part, wk_lookahead *ahead, const wk_gemm_tables *tables, const int vectors,
                        const bool tabled) {
  const int most = vectors == 1 ? TALL_ROWS : WK_GEMM_ROWS;
  int64_t row = 0, m = part->m;
  for (; m - row >= most; row += most) NAME(tile)(part, ahead, tables, row, (tile_shape){most, vectors, tabled});
  int64_t left = m - row;
  if (left & 4) NAME(tile)(part, ahead, tables, row, (tile_shape){4, vectors, tabled});
  /* Colour images have three channels. */
  if (tabled && vectors == VECTORS && left == 3) {
    NAME(tile)(part, ahead, tables, row, (tile_shape){3, vectors, tabled});
    return;
  }
  if (left & 2) NAME(tile)(part, ahead, tables, row + (left & 4), (tile_shape){2, vectors, tabled});
  if (left & 1) NAME(tile)(part, ahead, tables, m - 1, (tile_shape){1, vectors, tabled});
}

INLINE void NAME(panel)(const wk_gemm *part, wk_lookahead *ahead, const wk_gemm_tables *tables, const bool tabled) {
  switch ((part->n + LANES - 1) / LANES) {
    case 1: NAME(tiles)(part, ahead, tables, 1, tabled); break;
#if VECTORS == 4
    case 2: NAME(tiles)(part, ahead, tables, 2, tabled); break;
    case 3: NAME(tiles)(part, ahead, tables, 3, tabled); break;
#endif
    default: NAME(tiles)(part, ahead, tables, VECTORS, tabled); break;
  }
}

TARGET static void NAME(multiply)(const wk_gemm *part, wk_lookahead *ahead) { NAME(panel)(part, ahead, NULL, false); }

#if defined HALVES || defined TILES_ONLY
TARGET static void NAME(multiply_by_tables)(const wk_gemm *part, wk_lookahead *ahead, const wk_gemm_tables *tables) {
  NAME(panel)(part, ahead, tables, true);
}
#endif

#ifndef TILES_ONLY
/* The constants that shape a loop of dot products. */
typedef struct NAME(dotting) {
  int rows, streams; /* of a, and columns of b, that are read together */
  bool prefetches;
  wk_dtype half;
} NAME(dotting);

INLINE void NAME(dot_step)(const wk_gemm *part, NAME(dotting) how, const char *const *columns, const T *a, int64_t p,
                           int64_t count, vector sums[][MOST_STREAMS]) {
  const int64_t size = how.half ? 2 : (int64_t)sizeof(T);
  UNROLLED(j, how.streams) {
    vector b = NAME(load_stored)(columns[j], how.half, p, count);
    if (how.prefetches) __builtin_prefetch(columns[j] + (p + LANES * part->b.column_stride) * size, 0, 2);
    UNROLLED(i, how.rows) sums[i][j] += b * NAME(load_part)(a + i * part->a.row_stride + p, count);
  }
}

/* One vector of results for each row. The columns of a group are spaced so that its folds can be made before the next
   group starts, and any past the last column repeat that. */
INLINE void NAME(dot_rows)(const wk_gemm *part, NAME(dotting) how, int64_t row, int64_t column, int64_t count) {
  const int streams = how.streams < LANES ? how.streams : LANES, groups = LANES / streams;
  const int64_t k = part->k, column_bytes = part->b.column_stride * (how.half ? 2 : (int64_t)sizeof(T));
  const T *a = (const T *)part->a.data + row * part->a.row_stride;
  vector folded[2][4];
  how.streams = streams;
  UNROLLED(i, how.rows) UNROLLED(group, groups) folded[i][group] = (vector){0};
  for (int64_t group = 0; group < groups && group < count; group++) {
    const char *columns[MOST_STREAMS];
    vector sums[2][MOST_STREAMS];
    UNROLLED(j, streams) {
      columns[j] = (const char *)part->b.data + (column + wk_least(group + j * groups, count - 1)) * column_bytes;
      UNROLLED(i, how.rows) sums[i][j] = (vector){0};
    }
    int64_t p = 0;
    for (; k - p >= LANES; p += LANES) NAME(dot_step)(part, how, columns, a, p, LANES, sums);
    if (p < k) NAME(dot_step)(part, how, columns, a, p, k - p, sums);
    UNROLLED(i, how.rows) {
      HALVING(n, streams) UNROLLED(j, n) sums[i][j] = NAME(fold)(sums[i][j], sums[i][j + n]);
      folded[i][group] = sums[i][0];
    }
  }
  UNROLLED(i, how.rows) {
    HALVING(n, groups) UNROLLED(j, n) folded[i][j] = NAME(fold)(folded[i][j], folded[i][j + n]);
    NAME(finish)(part, row + i, column, count, folded[i][0]);
  }
}

INLINE void NAME(dots_of)(const wk_gemm *part, wk_dtype half) {
  for (int64_t column = 0; column < part->n; column += LANES) {
    int64_t row = 0, count = part->n - column;
    for (; row + 1 < part->m; row += 2) NAME(dot_rows)(part, (NAME(dotting)){2, 4, true, half}, row, column, count);
    if (row < part->m) NAME(dot_rows)(part, (NAME(dotting)){1, 4, true, half}, row, column, count);
  }
}

/* For one row of whole vectors, short enough to stay in registers. It reads b from start to end, which the second-level
   cache serves half as fast again as it does several streams. */
INLINE void NAME(held_dots)(const wk_gemm *part) {
  const int64_t vectors = part->k / LANES;
  vector row[HELD_VECTORS], sums[LANES];
  UNROLLED(p, HELD_VECTORS) row[p] = p < vectors ? ((const vector *)part->a.data)[p] : (vector){0};
  const T *b = part->b.data;
  for (int64_t column = 0; column < part->n; column += LANES) {
    const int64_t count = wk_least(LANES, part->n - column);
    UNROLLED(j, LANES) {
      sums[j] = (vector){0};
      if (j >= count) continue;
      UNROLLED(p, HELD_VECTORS) if (p < vectors) sums[j] += row[p] * ((const vector *)b)[p];
      b += part->b.column_stride;
    }
    HALVING(n, LANES) UNROLLED(j, n) sums[j] = NAME(fold)(sums[j], sums[j + n]);
    NAME(finish)(part, 0, column, count, sums[0]);
  }
}

/* For one row against columns that are in the cache, where only the latency of the arithmetic is left to hide. */
APART void NAME(near_dots)(const wk_gemm *part) {
  const wk_gemm own = *part;
  if (own.k % LANES == 0 && own.k / LANES <= HELD_VECTORS) {
    NAME(held_dots)(&own);
    return;
  }
  const NAME(dotting) how = {1, MOST_STREAMS, false, 0};
  int64_t column = 0;
  for (; own.n - column >= LANES; column += LANES) NAME(dot_rows)(&own, how, 0, column, LANES);
  if (column < own.n) NAME(dot_rows)(&own, how, 0, column, own.n - column);
}

TARGET static void NAME(dots)(const wk_gemm *part) {
#ifdef HALVES
  if (part->b_half) {
    NAME(dots_of)(part, part->b_half);
    return;
  }
#endif
  if (part->m == 1 && part->n >= MOST_STREAMS && part->n * part->k * (int64_t)sizeof(T) <= CACHED_BYTES)
    NAME(near_dots)(part);
  else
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

INLINE void NAME(scalars_of)(const wk_gemm *part, const int64_t k) {
  const wk_matrix a = part->a, b = part->b, addend = part->addend;
  const T alpha = (T)part->alpha, beta = (T)part->beta;
  for (int64_t i = 0, m = part->m, n = part->n; i < m; i++) {
    const T *row = (const T *)a.data + i * a.row_stride, *column = b.data;
    T *out = (T *)part->out + i * part->out_stride;
    for (int64_t j = 0; j < n; j++, column += b.column_stride) {
      T sum = 0;
      UNROLLED(p, wk_least(k, 4)) sum += row[p * a.column_stride] * column[p * b.row_stride];
      for (int64_t p = 4; p < k; p++) sum += row[p * a.column_stride] * column[p * b.row_stride];
      out[j] = addend.data ? alpha * sum + beta * ((const T *)addend.data)[i * addend.row_stride + j] : alpha * sum;
    }
  }
}

/* Geometry's products, of points and of transforms, have a depth of 3 or 4. */
TARGET static void NAME(scalars)(const wk_gemm *part) {
  switch (part->k) {
    case 3: NAME(scalars_of)(part, 3); break;
    case 4: NAME(scalars_of)(part, 4); break;
    default: NAME(scalars_of)(part, part->k); break;
  }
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

static const wk_gemm_kernels NAME(kernels) = {.lanes = LANES,
                                              .panel = LANES * VECTORS,
                                              .multiply = NAME(multiply),
#ifdef HALVES
                                              .multiply_by_tables = NAME(multiply_by_tables),
#endif
                                              .dots = NAME(dots),
                                              .sweep = NAME(sweep),
                                              .scalars = NAME(scalars),
                                              .pack = NAME(pack)};
#endif

#undef INLINE
#undef APART
#undef vector
#undef NAME
#undef TARGET
#undef T
#undef LANES
#undef VECTORS
#undef HALVES
#undef MULTIPLY_ADD
#undef TILES_ONLY
#undef LOAD_PART
#undef STORE_PART
#undef FROM_FLOAT16
