/* Fourier transforms by Stockham's method, with the real and imaginary parts apart and a sequence in each lane of a
   vector. Short rows take a lane each. A long or lone row is dealt out over the lanes, and they are combined after.

   A length with a large prime factor takes Bluestein's method: as j k = (j^2 + k^2 - (k - j)^2) / 2, the transform is a
   convolution with a chirp, which can be padded to any length that suits. */
#include "cpu/fft.h"

#include <math.h>
#include <string.h>

#include "core/routines.h"
#include "cpu/counts.h"
#include "cpu/isa.h"
#include "cpu/pool.h"

#define TWO_LANES(F, x) F(0, x), F(1, x)
#define FOUR_LANES(F, x) TWO_LANES(F, x), F(2, x), F(3, x)
#ifdef __x86_64__
enum { VECTOR_BYTES = 32 };
#define FLOAT_LANES(F, x) FOUR_LANES(F, x), F(4, x), F(5, x), F(6, x), F(7, x)
#define DOUBLE_LANES FOUR_LANES
#else
enum { VECTOR_BYTES = 16 };
#define FLOAT_LANES FOUR_LANES
#define DOUBLE_LANES TWO_LANES
#endif

enum { SHORTEST_OVER_LANES = 64, LONGEST_IN_A_LANE = 4096, LARGEST_RADIX = 64 };
/* Packs after each working array: room for a real row's extra term, and an offset that spares the cache's sets. */
enum { STAGGER = 9 };

typedef struct job {
  const wk_tensor *in, *out;
  bool inverse, from_real, to_real;
  bool halved;       /* a real row of even length goes as a complex one of half that */
  int64_t n, length; /* of a row, and of the complex sequence that stands for it */
  int64_t rows;
  int64_t ways;            /* the lanes that one row is dealt over, or 0 if each row has its own */
  void *roots;             /* exp(-2 pi i k / n), or its conjugate for the inverse, for each k below n */
  const struct job *plain; /* the transform that is really taken: this one, or that of the padded convolution */
  void *chirp, *filter;    /* for a convolution: the chirp, and the conjugate of the spectrum to multiply by */
  char *memory;
  int64_t share; /* each worker's bytes of it */
} job;

static int64_t next_radix(int64_t length) {
  if (length % 2 == 0) return length % 4 == 0 ? 4 : 2;
  int64_t radix = 3;
  while (length % radix) radix += 2;
  return radix;
}

/* Where in a convolution the terms are weighed. */
enum { BEFORE, BETWEEN, AFTER };

#define T float
#define TYPED(name) name##_float
#define CLONED(name, ...) WK_CLONED(name##_float, __VA_ARGS__)
#define CLONES(name) WK_CLONES(name##_float)
#define EACH_LANE FLOAT_LANES
#include "cpu/fft.inc"

#define T double
#define TYPED(name) name##_double
#define CLONED(name, ...) WK_CLONED(name##_double, __VA_ARGS__)
#define CLONES(name) WK_CLONES(name##_double)
#define EACH_LANE DOUBLE_LANES
#include "cpu/fft.inc"

static int64_t largest_divisor(int64_t n, int64_t limit) {
  while (n % limit) limit--;
  return limit;
}

static bool has_factors_up_to(int64_t n, int64_t largest) {
  n >>= __builtin_ctzll((uint64_t)n);
  for (int64_t factor = 3; n > 1 && factor <= largest; factor += 2)
    while (n % factor == 0) n /= factor;
  return n == 1;
}

/* The forward transform that a convolution takes twice, or one of no length if there is no need. */
static job convolution_for(int64_t length, int64_t lanes) {
  if (has_factors_up_to(length, LARGEST_RADIX)) return (job){0};
  int64_t each = 2 * length / lanes + 1;
  while (!has_factors_up_to(each, 5)) each++;
  return (job){.n = each * lanes, .length = each * lanes, .ways = lanes};
}

bool wk_cpu_fft(const wk_launch *launch) {
  static wk_task *const tasks[2][WK_ISA_COUNT] = {WK_CLONES(transform_rows_float), WK_CLONES(transform_rows_double)};
  job j = {launch->inputs.at[0], launch->outputs.at[0], .inverse = launch->ints.at[0]};
  j.from_real = !wk_is_complex(j.in->dtype);
  j.to_real = !wk_is_complex(j.out->dtype);
  j.n = (j.to_real ? j.out : j.in)->sizes[1];
  j.halved = (j.from_real || j.to_real) && j.n % 2 == 0;
  j.length = j.halved ? j.n / 2 : j.n;
  j.rows = j.in->sizes[0] * j.in->sizes[2];
  bool is_double = launch->dtype == WK_FLOAT64;
  int64_t pair_bytes = 2 * (int64_t)wk_dtypes[launch->dtype].size, lanes = VECTOR_BYTES / (pair_bytes / 2);
  job convolution = convolution_for(j.length, lanes);
  j.plain = convolution.n ? &convolution : &j;
  const int64_t length = j.plain->length, terms = j.n + (convolution.n ? j.length + 2 * length : 0);
  if (length > LONGEST_IN_A_LANE || (j.rows < lanes / 2 && length >= SHORTEST_OVER_LANES))
    j.ways = largest_divisor(length, lanes);

  /* Two arrays of vectors to pass between, and for a row that is dealt out, the row in order. */
  j.share = (2 * STAGGER + (j.ways ? length / j.ways * 2 + length / lanes + 2 : length * 2)) * 2 * VECTOR_BYTES;
  int64_t turns = j.ways ? j.rows : (j.rows + lanes - 1) / lanes, workers = turns > 1 ? wk_thread_count() : 1;
  const wk_storage *storage = wk_storage_new(WK_CPU_DEVICE, j.share * workers + terms * pair_bytes);
  if (!storage) return false;
  j.memory = storage->data;
  j.roots = j.memory + j.share * workers;
  if (turns == 1) j.share = 0;
  (is_double ? find_roots_double : find_roots_float)(j.roots, j.n, j.inverse);
  if (convolution.n) (is_double ? find_chirp_double : find_chirp_float)(&j, &convolution);
  wk_parallel(turns, WK_GRAIN / (length * (j.ways ? 4 : 4 * lanes)) + 1, tasks[is_double][wk_cpu_isa], &j);
  return true;
}
