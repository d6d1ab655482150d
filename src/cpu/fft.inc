/* fft.c's work in one precision. Define T, TYPED(name), CLONED(name, ...) and CLONES(name), then include this. */
#define LANES (VECTOR_BYTES / (int)sizeof(T))
#define STEP static inline __attribute__((always_inline))
#define vector TYPED(vector)
#define pack TYPED(pack)
#define number TYPED(number)

typedef T vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
typedef struct pack {
  vector re, im;
} pack;
typedef struct number {
  T re, im;
} number;

/* *to = (re + i im) * by, for a `by` of scalars or of vectors. */
#define TURN(to, real, imaginary, by)                                                                                  \
  do {                                                                                                                 \
    const vector re_ = (real), im_ = (imaginary);                                                                      \
    (to)->re = re_ * (by).re - im_ * (by).im;                                                                          \
    (to)->im = re_ * (by).im + im_ * (by).re;                                                                          \
  } while (0)

/* Each is the product of two exact ones, so few sines are needed and no table outlives the call. */
static void TYPED(find_roots)(void *table, int64_t n) {
  enum { MOST_FINE = 512 };
  const double turn = -6.283185307179586476925 / (double)n;
  double fine_re[MOST_FINE], fine_im[MOST_FINE];
  int64_t fine = least((int64_t)sqrt((double)n), MOST_FINE);
  for (int64_t k = 0; k < fine; k++) {
    fine_re[k] = cos(turn * (double)k);
    fine_im[k] = sin(turn * (double)k);
  }
  for (int64_t first = 0; first < n; first += fine) {
    double re = cos(turn * (double)first), im = sin(turn * (double)first);
    T *roots = (T *)table + 2 * first;
    int64_t count = least(fine, n - first);
    WK_SIMD for (int64_t k = 0; k < count; k++) {
      roots[2 * k] = (T)(re * fine_re[k] - im * fine_im[k]);
      roots[2 * k + 1] = (T)(re * fine_im[k] + im * fine_re[k]);
    }
  }
}

/* A butterfly reads packs `from` apart and writes packs `to` apart, turning result k by roots[k * twiddle]. */
STEP void TYPED(radix_2)(const pack *x, int64_t from, pack *y, int64_t to, const number *roots, int64_t twiddle) {
  y->re = x->re + x[from].re;
  y->im = x->im + x[from].im;
  TURN(y + to, x->re - x[from].re, x->im - x[from].im, roots[twiddle]);
}

STEP void TYPED(radix_4)(const pack *x, int64_t from, pack *y, int64_t to, const number *roots, int64_t twiddle) {
  const pack *a = x, *b = a + from, *c = b + from, *d = c + from;
  const number once = roots[twiddle], twice = roots[2 * twiddle], thrice = roots[3 * twiddle];
  const pack even_sum = {a->re + c->re, a->im + c->im}, even_gap = {a->re - c->re, a->im - c->im};
  const pack odd_sum = {b->re + d->re, b->im + d->im}, odd_gap = {b->re - d->re, b->im - d->im};
  y->re = even_sum.re + odd_sum.re;
  y->im = even_sum.im + odd_sum.im;
  TURN(y + to, even_gap.re + odd_gap.im, even_gap.im - odd_gap.re, once);
  TURN(y + 2 * to, even_sum.re - odd_sum.re, even_sum.im - odd_sum.im, twice);
  TURN(y + 3 * to, even_gap.re - odd_gap.im, even_gap.im + odd_gap.re, thrice);
}

/* Results k and radix - k share their sums. Roots[unit] is the first root of order `radix`. */
STEP void TYPED(odd_radix)(const pack *x, int64_t from, pack *y, int64_t to, const number *roots, int64_t twiddle,
                           int64_t radix, int64_t unit) {
  for (int64_t k = 0; k <= radix / 2; k++) {
    vector cosines_re = x->re, cosines_im = x->im, sines_re = {0}, sines_im = {0};
    for (int64_t i = 1, power = k; i <= radix / 2; i++, power += power + k < radix ? k : k - radix) {
      const pack *a = x + i * from, *b = x + (radix - i) * from;
      const number root = roots[power * unit];
      cosines_re += (a->re + b->re) * root.re;
      cosines_im += (a->im + b->im) * root.re;
      sines_re += (a->re - b->re) * root.im;
      sines_im += (a->im - b->im) * root.im;
    }
    TURN(y + k * to, cosines_re - sines_im, cosines_im + sines_re, roots[k * twiddle]);
    if (k) TURN(y + (radix - k) * to, cosines_re + sines_im, cosines_im - sines_re, roots[(radix - k) * twiddle]);
  }
}

/* Transforms the packs at *data, and leaves it pointing to the result, which may be in `spare`. */
CLONED(transform_packs, (const job *j, pack **data, pack *spare, int64_t length), {
  const number *roots = j->roots;
  pack *x = *data, *y = spare;
  for (int64_t done = 1, rest = length; rest > 1;) {
    const int64_t radix = next_radix(rest), from = length / radix, step = j->n / rest, unit = j->n / radix;
    rest /= radix;
    for (int64_t p = 0; p < rest; p++) {
      const pack *in = x + p * done;
      pack *out = y + p * done * radix;
      for (int64_t q = 0; q < done; q++) {
        if (radix == 4) TYPED(radix_4)(in + q, from, out + q, done, roots, p * step);
        else if (radix == 2) TYPED(radix_2)(in + q, from, out + q, done, roots, p * step);
        else TYPED(odd_radix)(in + q, from, out + q, done, roots, p * step, radix, unit);
      }
    }
    done *= radix;
    spare = x;
    x = y;
    y = spare;
  }
  *data = x;
})

static void (*const TYPED(transforms)[WK_ISA_COUNT])(const job *, pack **, pack *, int64_t) = CLONES(transform_packs);

/* A sequence in working memory. An inverse transform is a forward one with the parts exchanged on the way in and out. */
typedef struct TYPED(sequence) {
  T *re, *im;
  int64_t step;
} TYPED(sequence);

STEP TYPED(sequence) TYPED(sequence_at)(const job *j, T *re, T *im, int64_t step) {
  return (TYPED(sequence)){j->inverse ? im : re, j->inverse ? re : im, step};
}

/* Terms `first` to `end` of the complex sequence that stands for a row. */
STEP void TYPED(load)(const job *j, int64_t row, TYPED(sequence) z, int64_t first, int64_t end) {
  const int64_t parts = j->from_real ? 1 : 2, step = j->in->strides[1] * parts, n = j->n;
  const T *x = (const T *)wk_data(j->in) + row_offset(j->in, row) * parts;
  if (j->to_real && j->halved) {
    for (int64_t t = first; t < end; t++) {
      const T *a = x + t * step, *b = x + (n / 2 - t) * step;
      const T sum_im = t ? a[1] - b[1] : 0, gap_re = a[0] - b[0], gap_im = t ? a[1] + b[1] : 0;
      const number root = ((const number *)j->roots)[t];
      z.re[t * z.step] = a[0] + b[0] - (gap_im * root.re - gap_re * root.im);
      z.im[t * z.step] = sum_im + (gap_re * root.re + gap_im * root.im);
    }
  } else if (j->to_real || (j->from_real && !j->halved)) {
    for (int64_t t = first; t < end; t++) {
      const bool mirrored = j->to_real && t > n / 2;
      const T *a = x + (mirrored ? n - t : t) * step;
      z.re[t * z.step] = a[0];
      z.im[t * z.step] = j->from_real || t == 0 ? 0 : mirrored ? -a[1] : a[1];
    }
  } else {
    const int64_t stride = j->from_real ? 2 * step : step, second = j->from_real ? step : 1;
    for (int64_t t = first; t < end; t++) {
      z.re[t * z.step] = x[t * stride];
      z.im[t * z.step] = x[t * stride + second];
    }
  }
}

/* Writes what those terms of the transformed sequence give. */
STEP void TYPED(store)(const job *j, int64_t row, TYPED(sequence) z, int64_t first, int64_t end) {
  const int64_t parts = j->to_real ? 1 : 2, step = j->out->strides[1] * parts, half = j->n / 2;
  T *y = (T *)wk_data(j->out) + row_offset(j->out, row) * parts;
  if (j->from_real && j->halved) {
    for (int64_t t = first ? first : 1; t < least(end, half / 2 + 1); t++) {
      const int64_t a = t * z.step, b = (half - t) * z.step;
      const T even_re = (z.re[a] + z.re[b]) / 2, even_im = (z.im[a] - z.im[b]) / 2;
      const T odd_re = (z.im[a] + z.im[b]) / 2, odd_im = (z.re[b] - z.re[a]) / 2;
      const number root = ((const number *)j->roots)[t];
      const T re = odd_re * root.re - odd_im * root.im, im = odd_re * root.im + odd_im * root.re;
      y[t * step] = even_re + re;
      y[t * step + 1] = im + even_im;
      y[(half - t) * step] = even_re - re;
      y[(half - t) * step + 1] = im - even_im;
    }
    if (first) return;
    y[0] = z.re[0] + z.im[0];
    y[half * step] = z.re[0] - z.im[0];
    y[1] = y[half * step + 1] = 0;
  } else if (j->to_real && !j->halved) {
    for (int64_t t = first; t < end; t++) y[t * step] = z.re[t * z.step];
  } else {
    const int64_t stride = j->to_real ? 2 * step : step, second = j->to_real ? step : 1;
    for (int64_t t = first; t < least(end, j->out->sizes[1]); t++) {
      y[t * stride] = z.re[t * z.step];
      y[t * stride + second] = z.im[t * z.step];
    }
  }
}

/* Rows move a tile at a time, so that the lanes of a pack are all touched while it is in the nearest cache. */
STEP void TYPED(rows_in_lanes)(const job *j, int64_t top, pack *data) {
  const int64_t count = least(LANES, j->rows - top);
  if (count < LANES) memset(data, 0, (size_t)j->length * sizeof *data);
  for (int64_t first = 0; first < j->length; first += TILE)
    for (int64_t lane = 0; lane < count; lane++)
      TYPED(load)(j, top + lane, TYPED(sequence_at)(j, (T *)&data->re + lane, (T *)&data->im + lane, 2 * LANES), first,
                  least(first + TILE, j->length));
  TYPED(transforms)[wk_cpu_isa](j, &data, data + j->length, j->length);
  for (int64_t first = 0; first < j->length; first += TILE)
    for (int64_t lane = 0; lane < count; lane++)
      TYPED(store)(j, top + lane, TYPED(sequence_at)(j, (T *)&data->re + lane, (T *)&data->im + lane, 2 * LANES), first,
                   least(first + TILE, j->length));
}

/* Lane l transforms terms l, l + ways, and so on. Its term k is then turned by the root of order `length` to the power
   l k, and a transform across the lanes gives terms k, k + each, and so on, of the whole. */
STEP void TYPED(row_over_lanes)(const job *j, int64_t row, pack *data) {
  const int64_t ways = j->ways, each = j->length / ways, unit = j->n / j->length;
  const number *roots = j->roots;
  T *re = (T *)(data + 2 * each), *im = re + j->length + LANES;
  const TYPED(sequence) whole = TYPED(sequence_at)(j, re, im, 1);
  memset(re + j->length, 0, sizeof(vector));
  memset(im + j->length, 0, sizeof(vector));
  TYPED(load)(j, row, whole, 0, j->length);
  for (int64_t k = 0; k < each; k++) data[k] = (pack){*(vector *)(re + k * ways), *(vector *)(im + k * ways)};
  TYPED(transforms)[wk_cpu_isa](j, &data, data + each, each);

  pack turns[LANES] = {0}, across[2 * LANES] = {0};
  for (int64_t lane = 0; lane < ways; lane++)
    for (int64_t k = 0; k < least(LANES, each); k++) {
      turns[lane].re[k] = roots[lane * k * unit].re;
      turns[lane].im[k] = roots[lane * k * unit].im;
    }
  for (int64_t first = 0; first < each; first += LANES) {
    const int64_t count = least(LANES, each - first);
    pack *result = across;
    for (int64_t k = 0; k < count; k++)
      for (int64_t lane = 0; lane < ways; lane++) {
        ((T *)&across[lane].re)[k] = ((const T *)&data[first + k].re)[lane];
        ((T *)&across[lane].im)[k] = ((const T *)&data[first + k].im)[lane];
      }
    for (int64_t lane = 1; lane < ways; lane++) {
      TURN(across + lane, across[lane].re, across[lane].im, turns[lane]);
      TURN(across + lane, across[lane].re, across[lane].im, roots[lane * first * unit]);
    }
    TYPED(transforms)[wk_cpu_isa](j, &result, across + LANES, ways);
    for (int64_t lane = 0; lane < ways; lane++) {
      memcpy(re + lane * each + first, &result[lane].re, (size_t)count * sizeof(T));
      memcpy(im + lane * each + first, &result[lane].im, (size_t)count * sizeof(T));
    }
  }
  TYPED(store)(j, row, whole, 0, j->length);
}

CLONED(transform_rows, (void *context, int64_t first, int64_t end, int worker), {
  const job *j = context;
  pack *memory = (pack *)(j->memory + j->share * worker);
  for (int64_t task = first; task < end; task++) {
    if (j->ways) TYPED(row_over_lanes)(j, task, memory);
    else TYPED(rows_in_lanes)(j, task * LANES, memory);
  }
})

#undef T
#undef TYPED
#undef CLONED
#undef CLONES
#undef LANES
#undef STEP
#undef TURN
#undef vector
#undef pack
#undef number
