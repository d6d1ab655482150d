/* fft.c's work in one precision. Define T, TYPED, CLONED, CLONES and EACH_LANE, then include this. */
#define LANES (VECTOR_BYTES / (int)sizeof(T))
#define STEP static inline __attribute__((always_inline))
#define vector TYPED(vector)
#define pack TYPED(pack)
#define number TYPED(number)

typedef T vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T)), may_alias));
typedef struct __attribute__((may_alias)) pack {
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
static void TYPED(find_roots)(void *table, int64_t n, bool inverse) {
  enum { MOST_FINE = 128 };
  const double turn = (inverse ? 1 : -1) * 6.283185307179586476925 / (double)n;
  double fine_re[MOST_FINE] = {0}, fine_im[MOST_FINE] = {0};
  int64_t fine = wk_least((int64_t)sqrt((double)n), MOST_FINE);
  for (int64_t k = 0; k < fine; k++) {
    fine_re[k] = cos(turn * (double)k);
    fine_im[k] = sin(turn * (double)k);
  }
  for (int64_t first = 0; first < n; first += fine) {
    double re = cos(turn * (double)first), im = sin(turn * (double)first);
    T *roots = (T *)table + 2 * first;
    int64_t count = wk_least(fine, n - first);
    WK_SIMD
    for (int64_t k = 0; k < count; k++) {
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

STEP void TYPED(radix_4)(const pack *x, int64_t from, pack *y, int64_t to, const number *roots, int64_t twiddle,
                         bool inverse) {
  const pack *a = x, *b = x + (inverse ? 3 : 1) * from, *c = x + 2 * from, *d = x + (inverse ? 1 : 3) * from;
  const number once = roots[twiddle], twice = roots[2 * twiddle], thrice = roots[3 * twiddle];
  const pack even_sum = {a->re + c->re, a->im + c->im}, even_gap = {a->re - c->re, a->im - c->im};
  const pack odd_sum = {b->re + d->re, b->im + d->im}, odd_gap = {b->re - d->re, b->im - d->im};
  y->re = even_sum.re + odd_sum.re;
  y->im = even_sum.im + odd_sum.im;
  TURN(y + to, even_gap.re + odd_gap.im, even_gap.im - odd_gap.re, once);
  TURN(y + 2 * to, even_sum.re - odd_sum.re, even_sum.im - odd_sum.im, twice);
  TURN(y + 3 * to, even_gap.re - odd_gap.im, even_gap.im + odd_gap.re, thrice);
}

/* Results k and radix - k share their sums, and two such pairs share a pass over the inputs. Roots[unit] is the first
   root of order `radix`. */
STEP void TYPED(odd_radix)(const pack *x, int64_t from, pack *y, int64_t to, const number *roots, int64_t twiddle,
                           int64_t radix, int64_t unit) {
  pack sums[LARGEST_RADIX / 2], gaps[LARGEST_RADIX / 2], total = *x;
#pragma GCC unroll 2
  for (int64_t i = 1; i <= radix / 2; i++) {
    const pack *a = x + i * from, *b = x + (radix - i) * from;
    sums[i] = (pack){a->re + b->re, a->im + b->im};
    gaps[i] = (pack){a->re - b->re, a->im - b->im};
    total = (pack){total.re + sums[i].re, total.im + sums[i].im};
  }
  *y = total;
  for (int64_t first = 1; first <= radix / 2; first += 2) {
    pack cosines[2] = {*x, *x}, sines[2] = {{{0}, {0}}, {{0}, {0}}};
    int64_t powers[2] = {first, first + 1};
#pragma GCC unroll 2
    for (int64_t i = 1; i <= radix / 2; i++) {
#pragma GCC unroll 2
      for (int64_t p = 0; p < 2; p++) {
        const number root = roots[powers[p] * unit];
        cosines[p].re += sums[i].re * root.re;
        cosines[p].im += sums[i].im * root.re;
        sines[p].re += gaps[i].re * root.im;
        sines[p].im += gaps[i].im * root.im;
        powers[p] += first + p - (powers[p] + first + p < radix ? 0 : radix);
      }
    }
#pragma GCC unroll 2
    for (int64_t p = 0; p < 2; p++) {
      const int64_t k = first + p;
      const pack c = cosines[p], s = sines[p];
      if (k > radix / 2) break;
      TURN(y + k * to, c.re - s.im, c.im + s.re, roots[k * twiddle]);
      TURN(y + (radix - k) * to, c.re + s.im, c.im - s.re, roots[(radix - k) * twiddle]);
    }
  }
}

/* Transforms the packs at *data, and leaves it pointing to the result, which may be in `spare`. */
CLONED(transform_packs, (const job *j, pack **data, pack *spare, int64_t length), {
  const number *roots = j->roots;
  const bool inverse = j->inverse;
  pack *x = *data, *y = spare;
  for (int64_t done = 1, rest = length; rest > 1;) {
    const int64_t radix = next_radix(rest), from = length / radix, step = j->n / rest, unit = j->n / radix;
    rest /= radix;
    for (int64_t p = 0; p < rest; p++) {
      const pack *in = x + p * done;
      pack *out = y + p * done * radix;
      const pack *end = in + done;
      switch (radix) {
        case 2:
          while (in < end) TYPED(radix_2)(in++, from, out++, done, roots, p * step);
          break;
        case 3:
          while (in < end) TYPED(odd_radix)(in++, from, out++, done, roots, p * step, 3, unit);
          break;
        case 4:
          while (in < end) TYPED(radix_4)(in++, from, out++, done, roots, p * step, inverse);
          break;
        case 5:
          while (in < end) TYPED(odd_radix)(in++, from, out++, done, roots, p * step, 5, unit);
          break;
        default:
          while (in < end) TYPED(odd_radix)(in++, from, out++, done, roots, p * step, radix, unit);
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

/* The steps before and after the complex transform of a real row, in place, on terms that are packs or numbers. An
   even row stands as half as many complex terms, whose spectrum and its mirror image mix to give the row's own. */
#define REAL_STEPS(name, Term, Part)                                                                                   \
  STEP void TYPED(mix_##name)(const job *j, Term *z) {                                                                 \
    const T scale = j->inverse ? 1 : (T)0.5, sign = j->inverse ? 1 : (T)-0.5;                                          \
    const number *root = j->roots;                                                                                     \
    for (Term *a = z, *b = z + j->length; a <= b; a++, b--, root++) {                                                  \
      const Term sum = {(a->re + b->re) * scale, (a->im - b->im) * scale};                                             \
      const Term gap = {(a->re - b->re) * sign, (a->im + b->im) * sign};                                               \
      const Term turned = {gap.re * root->re - gap.im * root->im, gap.re * root->im + gap.im * root->re};              \
      *a = (Term){sum.re - turned.im, sum.im + turned.re};                                                             \
      *b = (Term){sum.re + turned.im, turned.re - sum.im};                                                             \
    }                                                                                                                  \
  }                                                                                                                    \
  STEP void TYPED(prepare_##name)(const job *j, Term *z) {                                                             \
    if (j->to_real) z[0].im = z[j->length].im = (Part){0};                                                             \
    if (j->to_real && j->halved) TYPED(mix_##name)(j, z);                                                              \
    if (j->halved) return;                                                                                             \
    for (int64_t t = j->n - 1; j->to_real && t > j->n / 2; t--) z[t] = (Term){z[j->n - t].re, -z[j->n - t].im};        \
    for (int64_t t = j->n - 1; j->from_real && t >= 0; t--) z[t] = (Term){((Part *)z)[t], (Part){0}};                  \
  }                                                                                                                    \
  STEP void TYPED(finish_##name)(const job *j, Term *z) {                                                              \
    if (j->from_real && j->halved) {                                                                                   \
      z[j->length] = z[0];                                                                                             \
      TYPED(mix_##name)(j, z);                                                                                         \
    }                                                                                                                  \
    for (int64_t t = 0; j->to_real && !j->halved && t < j->n; t++) ((Part *)z)[t] = z[t].re;                           \
  }
REAL_STEPS(packs, pack, vector)
REAL_STEPS(numbers, number, T)

/* The steps around a convolution's transforms. The second stands for an inverse, so its ends are conjugated. */
#define WEIGHING_STEP(name, Term, Part) \
  STEP void TYPED(weigh_##name)(const job *j, Term *z, int stage) { \
    if (!j->chirp) return; \
    const number *by = stage == BETWEEN ? j->filter : j->chirp; \
    const int64_t count = stage == BETWEEN ? j->plain->length : j->length; \
    const T sign = stage == BEFORE ? 1 : -1; \
    WK_SIMD \
    for (int64_t t = 0; t < count; t++) { \
      const Part re = z[t].re, im = z[t].im * sign; \
      z[t].re = re * by[t].re - im * by[t].im; \
      z[t].im = re * by[t].im + im * by[t].re; \
    } \
    if (stage == BEFORE) memset(z + count, 0, (size_t)(j->plain->length - count) * sizeof *z); \
  }
WEIGHING_STEP(packs, pack, vector)
WEIGHING_STEP(numbers, number, T)

/* Each round exchanges the off-diagonal corners of blocks that are twice `side` across. */
#define OWN(lane, side) ((lane) & (side) ? LANES + (lane) - (side) : (lane))
#define OTHER(lane, side) ((lane) & (side) ? LANES + (lane) : (lane) + (side) % LANES)
#define EXCHANGE_CORNERS(v, side)                                                                                      \
  _Pragma("GCC unroll 8") for (int i = 0; i + (side) < LANES; i++) {                                                   \
    if (i & (side)) continue;                                                                                          \
    const vector a = (v)[i], b = (v)[i + (side)];                                                                      \
    (v)[i] = __builtin_shufflevector(a, b, EACH_LANE(OWN, side));                                                      \
    (v)[i + (side)] = __builtin_shufflevector(a, b, EACH_LANE(OTHER, side));                                           \
  }
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define ZIPPED(lane, first) ((lane) % 2 * LANES + (lane) / 2 + (first))

STEP void TYPED(transpose)(vector *v){EXCHANGE_CORNERS(v, 1) EXCHANGE_CORNERS(v, 2) EXCHANGE_CORNERS(v, 4)}

/* Between a pack and as many numbers side by side. */
STEP void TYPED(unzip)(pack *to, const void *numbers) {
  const vector a = ((const vector *)numbers)[0], b = ((const vector *)numbers)[1];
  to->re = __builtin_shufflevector(a, b, EACH_LANE(EVERY_OTHER, 0));
  to->im = __builtin_shufflevector(a, b, EACH_LANE(EVERY_OTHER, 1));
}

STEP void TYPED(zip)(void *numbers, const pack *from) {
  ((vector *)numbers)[0] = __builtin_shufflevector(from->re, from->im, EACH_LANE(ZIPPED, 0));
  ((vector *)numbers)[1] = __builtin_shufflevector(from->re, from->im, EACH_LANE(ZIPPED, LANES / 2));
}

/* Moves real numbers, from the `first` of a row on, between it and working memory, where they are `spacing` apart. */
STEP void TYPED(move_row)(const wk_tensor *tensor, T *row, T *work, int64_t spacing, int64_t first, bool stores) {
  const int64_t paired = wk_is_complex(tensor->dtype), step = tensor->strides[1] << paired;
  for (int64_t i = first; i < tensor->sizes[1] << paired; i++) {
    T *element = row + (i >> paired) * step + (i & paired);
    *(stores ? element : work + i * spacing) = *(stores ? work + i * spacing : element);
  }
}

STEP T *TYPED(row_of)(const wk_tensor *tensor, int64_t row) {
  int64_t offset = row / tensor->sizes[2] * tensor->strides[0] + row % tensor->sizes[2] * tensor->strides[2];
  return (T *)wk_data(tensor) + (offset << wk_is_complex(tensor->dtype));
}

/* Moves a row to or from each lane. Spare lanes repeat the last row, which is as good to store as to load. */
STEP void TYPED(move_rows)(const job *j, const wk_tensor *tensor, int64_t top, pack *data, bool stores) {
  const int64_t paired = wk_is_complex(tensor->dtype), reals = tensor->sizes[1] << paired;
  vector *work = (vector *)data;
  T *rows[LANES];
  bool adjacent = true;
  for (int lane = 0; lane < LANES; lane++) {
    rows[lane] = TYPED(row_of)(tensor, wk_least(top + lane, j->rows - 1));
    adjacent &= rows[lane] - rows[0] == lane << paired;
  }
  int64_t done = 0;
  for (; adjacent && !paired && done < reals; done++) {
    vector *across = (vector *)(rows[0] + done * tensor->strides[1]);
    *(stores ? across : work + done) = *(stores ? work + done : across);
  }
  for (; adjacent && done < reals; done += 2) {
    if (stores)
      TYPED(zip)(rows[0] + done * tensor->strides[1], data + done / 2);
    else
      TYPED(unzip)(data + done / 2, rows[0] + done * tensor->strides[1]);
  }
  for (; tensor->strides[1] == 1 && done + LANES <= reals; done += LANES) {
    vector tile[LANES];
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) tile[i] = stores ? work[done + i] : *(vector *)(rows[i] + done);
    TYPED(transpose)(tile);
#pragma GCC unroll 8
    for (int i = 0; i < LANES; i++) *(stores ? (vector *)(rows[i] + done) : work + done + i) = tile[i];
  }
  for (int lane = 0; lane < LANES; lane++) TYPED(move_row)(tensor, rows[lane], (T *)work + lane, LANES, done, stores);
}

STEP void TYPED(rows_in_lanes)(const job *j, int64_t top, pack *memory) {
  pack *data = memory, *spare = memory + j->plain->length + STAGGER;
  TYPED(move_rows)(j, j->in, top, data, false);
  TYPED(prepare_packs)(j, data);
  for (int stage = j->chirp ? BEFORE : BETWEEN; stage <= AFTER; stage++) {
    TYPED(weigh_packs)(j, data, stage);
    if (stage < AFTER) TYPED(transforms)[wk_cpu_isa](j->plain, &data, data == memory ? spare : memory, j->plain->length);
  }
  TYPED(finish_packs)(j, data);
  TYPED(move_rows)(j, j->out, top, data, true);
}

/* Lane l has transformed terms l, l + ways, and so on. Its term k is turned by the root of order `length` to the power
   l k, and then a transform across the lanes gives terms k, k + each, and so on, of the whole. */
STEP void TYPED(combine_lanes)(const job *j, const pack *data, number *whole) {
  const int64_t ways = j->ways, each = j->length / ways, unit = j->n / j->length;
  const number *roots = j->roots;
  pack turns[LANES] = {0}, across[2 * LANES];
  for (int64_t lane = 0; lane < ways; lane++)
    for (int64_t k = 0; k < LANES; k++) {
      turns[lane].re[k] = roots[lane * k * unit].re;
      turns[lane].im[k] = roots[lane * k * unit].im;
    }
  for (int64_t next = 0; next < each; next += LANES) {
    const int64_t first = wk_least(next, each - LANES);
    vector re[LANES], im[LANES];
    for (int k = 0; k < LANES; k++) {
      re[k] = data[first + k].re;
      im[k] = data[first + k].im;
    }
    TYPED(transpose)(re);
    TYPED(transpose)(im);
    for (int64_t lane = 0; lane < ways; lane++) {
      TURN(across + lane, re[lane], im[lane], turns[lane]);
      TURN(across + lane, across[lane].re, across[lane].im, roots[lane * first * unit]);
    }
    pack *result = across;
    TYPED(transforms)[wk_cpu_isa](j, &result, across + LANES, ways);
    for (int64_t lane = 0; lane < ways; lane++) TYPED(zip)(whole + lane * each + first, result + lane);
  }
}

STEP void TYPED(move_whole_row)(const wk_tensor *tensor, int64_t row, number *whole, bool stores) {
  T *own = TYPED(row_of)(tensor, row), *work = (T *)whole;
  if (tensor->strides[1] != 1)
    TYPED(move_row)(tensor, own, work, 1, 0, stores);
  else
    memcpy(stores ? own : work, stores ? work : own, (size_t)(tensor->sizes[1] * wk_element_size(tensor)));
}

CLONED(transform_numbers, (const job *j, number *whole, pack *data), {
  const int64_t each = j->length / j->ways;
  for (int64_t k = 0; k < each; k++) TYPED(unzip)(data + k, whole + k * j->ways);
  TYPED(transforms)[wk_cpu_isa](j, &data, data + each + STAGGER, each);
  TYPED(combine_lanes)(j, data, whole);
})

static void (*const TYPED(whole_transforms)[WK_ISA_COUNT])(const job *, number *, pack *) = CLONES(transform_numbers);

/* Fills the tables that follow the roots. Term t of the chirp is a root of twice the order to the power t^2. */
static void TYPED(find_chirp)(job *j, job *convolution) {
  const int64_t length = j->length, padded = convolution->length;
  number *chirp = j->chirp = (number *)j->roots + j->n, *filter = j->filter = chirp + length;
  TYPED(find_roots)(convolution->roots = filter + padded, padded, false);
  TYPED(find_roots)(filter, 2 * length, j->inverse);
  for (int64_t t = 0, power = 0; t < length; power = (power + 2 * t++ + 1) % (2 * length)) chirp[t] = filter[power];
  memset(filter, 0, (size_t)padded * sizeof *filter);
  for (int64_t t = 0; t < length; t++) filter[t] = filter[t ? padded - t : 0] = (number){chirp[t].re, -chirp[t].im};
  TYPED(whole_transforms)[wk_cpu_isa](convolution, filter, (pack *)j->memory);
  for (int64_t t = 0; t < padded; t++) filter[t] = (number){filter[t].re / (T)padded, -filter[t].im / (T)padded};
}

STEP void TYPED(row_over_lanes)(const job *j, int64_t row, pack *data) {
  number *whole = (number *)(data + 2 * (j->plain->length / j->ways + STAGGER));
  memset(whole + j->length, 0, sizeof(pack));
  TYPED(move_whole_row)(j->in, row, whole, false);
  TYPED(prepare_numbers)(j, whole);
  for (int stage = j->chirp ? BEFORE : BETWEEN; stage <= AFTER; stage++) {
    TYPED(weigh_numbers)(j, whole, stage);
    if (stage < AFTER) TYPED(whole_transforms)[wk_cpu_isa](j->plain, whole, data);
  }
  TYPED(finish_numbers)(j, whole);
  TYPED(move_whole_row)(j->out, row, whole, true);
}

CLONED(transform_rows, (void *context, int64_t first, int64_t end, int worker), {
  const job *j = context;
  pack *memory = (pack *)(j->memory + j->share * worker);
  for (int64_t task = first; task < end; task++) {
    if (j->ways)
      TYPED(row_over_lanes)(j, task, memory);
    else
      TYPED(rows_in_lanes)(j, task * LANES, memory);
  }
})

#undef T
#undef TYPED
#undef CLONED
#undef CLONES
#undef EACH_LANE
