/* WK_SORT. Values become unsigned keys, and a radix sort divides them from the top bit that differs. It is stable, has
   no bad inputs, and passes over the buckets that lie outside the wanted range, so it also selects in linear time. */
#include "core/scalar/math.h"
#include "cpu/cpu.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/reductions.h"

enum { FEW = 20, RANKED = 48, MOST_BITS = 10, PIECE = 256 };

typedef struct entry {
  uint64_t key;
  int64_t place;
} entry;

static void insertion_sort(entry *to, const entry *from, int64_t n) {
  for (int64_t i = 0; i < n; i++) {
    entry next = from[i];
    int64_t j = i;
    for (; j > 0 && to[j - 1].key > next.key; j--) to[j] = to[j - 1];
    to[j] = next;
  }
}

static int bit_length(uint64_t value) { return 64 - __builtin_clzll(value); }

/* Arranges the n entries at `from` so that those ranked [first, end) are in their places in `home`, with the lesser
   ones before them. `home` is either `from` or `spare`. */
static void sort_entries(entry *from, entry *spare, entry *home, int64_t n, int64_t first, int64_t end) {
  uint64_t low = from[0].key, high = low;
  for (int64_t i = 1; i < n && n > FEW; i++) {
    low = from[i].key < low ? from[i].key : low;
    high = from[i].key > high ? from[i].key : high;
  }
  if (low == high) {
    insertion_sort(home, from, n);
    return;
  }
  int shift = (int)wk_most(bit_length(high - low) - wk_least(bit_length((uint64_t)n), MOST_BITS), 0);
  int64_t buckets = (int64_t)((high - low) >> shift) + 1, ends[(1 << MOST_BITS) + 1];
  memset(ends, 0, (size_t)(buckets + 1) * sizeof *ends);
  for (int64_t i = 0; i < n; i++) ends[((from[i].key - low) >> shift) + 1]++;
  for (int64_t b = 1; b < buckets; b++) ends[b] += ends[b - 1];
  for (int64_t i = 0; i < n; i++) spare[ends[(from[i].key - low) >> shift]++] = from[i];

  /* One insertion sort finishes each stretch of small buckets. */
  int64_t done = 0, start = 0;
  for (int64_t b = 0; b < buckets && start < end; start = ends[b++]) {
    int64_t size = ends[b] - start;
    if (size <= FEW) continue;
    insertion_sort(home + done, spare + done, start - done);
    if (ends[b] > first)
      sort_entries(spare + start, from + start, home + start, size, first - start, end - start);
    else
      memmove(home + start, spare + start, (size_t)size * sizeof(entry));
    done = ends[b];
  }
  insertion_sort(home + done, spare + done, start - done);
}

/* Flipping a negative float's bits, and the sign of any other, orders them as unsigned integers. Adding 0 turns -0
   into 0, to which it is equal. */
WK_CLONED(make_keys, (uint64_t * keys, const void *in, int64_t n, wk_dtype dtype, uint64_t flip), {
  if (dtype == WK_FLOAT32) {
    WK_EACH_VECTOR_LANE (i, n) {
      float x = ((const float *)in)[i];
      uint32_t bits = wk_float_bits(x + 0.0F);
      keys[i] = (x != x ? UINT32_MAX : bits ^ ((0U - (bits >> 31)) | 1U << 31)) ^ flip;
    }
  } else if (dtype == WK_FLOAT64) {
    WK_EACH_VECTOR_LANE (i, n) {
      double x = ((const double *)in)[i];
      uint64_t bits = wk_bits_of_double(x + 0.0);
      keys[i] = (x != x ? UINT64_MAX : bits ^ ((0U - (bits >> 63)) | 1ULL << 63)) ^ flip;
    }
  } else {
    WK_EACH_VECTOR_LANE (i, n) keys[i] = ((const uint64_t *)in)[i] ^ 1ULL << 63 ^ flip;
  }
})
static void (*const key_loops[])(uint64_t *, const void *, int64_t, wk_dtype, uint64_t) = WK_CLONES(make_keys);

typedef struct sorting {
  const wk_tensor *in;
  char *values;
  int64_t *positions;
  int64_t n, k, unordered;
  int64_t room; /* how many entries are gathered before those that cannot be among the first k are dropped */
  uint64_t flip;
  entry *entries; /* twice `room` for each worker */
} sorting;

/* Gathers the entries of a row that may be among the first k, and says how many there are. It counts the NaNs too. */
static int64_t gather_candidates(const sorting *s, entry *entries, const char *row, int64_t *nans) {
  const wk_tensor *in = s->in;
  int64_t count = 0, stride = in->strides[1], size = wk_element_size(in);
  uint64_t keys[PIECE], buffer[PIECE], worst = UINT64_MAX, nan_key = (size == 4 ? UINT32_MAX : UINT64_MAX) ^ s->flip;
  for (int64_t start = 0; start < s->n; start += PIECE) {
    int64_t length = wk_least(PIECE, s->n - start);
    const void *piece = row + start * stride * size;
    if (stride != 1) wk_cpu_converter(in->dtype, in->dtype)(length, buffer, 1, piece, stride);
    key_loops[wk_cpu_isa](keys, stride == 1 ? piece : buffer, length, in->dtype, s->flip);
    for (int64_t i = 0; i < length; i++) {
      if (keys[i] == nan_key) ++*nans;
      if (keys[i] > worst) continue;
      if (count == s->room) {
        sort_entries(entries, entries + s->room, entries, count, s->k - 1, s->k);
        count = s->k;
        worst = entries[count - 1].key - (entries[count - 1].key > 0);
      }
      entries[count++] = (entry){keys[i], start + i};
    }
  }
  return count;
}

WK_INLINE void store(const sorting *s, int64_t at, const char *value, int64_t place) {
  s->positions[at] = place + 1;
  if (s->in->dtype == WK_FLOAT32)
    memcpy(s->values + 4 * at, value, 4);
  else
    memcpy(s->values + 8 * at, value, 8);
}

static void sort_rows(void *context, int64_t first, int64_t end, int worker) {
  const sorting *s = context;
  entry *entries = s->entries + 2 * s->room * worker;
  int64_t stride = s->in->strides[1], size = wk_element_size(s->in), k = s->k;
  for (int64_t row = first; row < end; row++) {
    const char *in = (const char *)wk_data(s->in) + row * s->in->strides[0] * size;
    int64_t nans = 0, count = gather_candidates(s, entries, in, &nans);
    sort_entries(entries, entries + s->room, entries, count, s->unordered - nans, k);
    for (int64_t i = 0; i < k; i++) store(s, row * k + i, in + entries[i].place * stride * size, entries[i].place);
  }
}

/* An element's rank is how many go before it. Counting those takes n^2 comparisons, but no branch depends on them. */
WK_CLONED(rank_rows, (const sorting *s, const uint64_t *keys, const char *in, int64_t row, int64_t end), {
  const int64_t n = s->n, k = s->k, size = wk_element_size(s->in);
  int64_t places[RANKED] = {0};
  for (; row < end; row++, keys += n, in += n * size) {
    int64_t ranks[RANKED];
    for (int64_t first = 0; first < n; first += 4) {
      int64_t counts[4] = {0};
      for (int64_t j = 0; j < n; j++)
        WK_EACH_VECTOR_LANE (l, 4)
          counts[l] += (keys[j] < keys[first + l]) | ((keys[j] == keys[first + l]) & (j < first + l));
      memcpy(ranks + first, counts, sizeof counts);
    }
    for (int64_t i = 0; i < n; i++) places[ranks[i]] = i;
    for (int64_t i = 0; i < k; i++) store(s, row * k + i, in + places[i] * size, places[i]);
  }
})

static void sort_short_rows(void *context, int64_t first, int64_t end, int worker) {
  (void)worker;
  static void (*const rank[])(const sorting *, const uint64_t *, const char *, int64_t, int64_t) = WK_CLONES(rank_rows);
  const sorting *s = context;
  uint64_t keys[PIECE + 4] = {0};
  for (int64_t row = first, rows = PIECE / s->n; row < end; row += rows) {
    const char *in = (const char *)wk_data(s->in) + row * s->n * wk_element_size(s->in);
    rows = wk_least(rows, end - row);
    key_loops[wk_cpu_isa](keys, in, rows * s->n, s->in->dtype, s->flip);
    rank[wk_cpu_isa](s, keys, in, row, row + rows);
  }
}

bool wk_cpu_sort(const wk_launch *launch) {
  const wk_tensor *in = launch->inputs.at[0], *values = launch->outputs.at[0];
  sorting s = {.in = in,
               .values = wk_data(values),
               .positions = wk_data(launch->outputs.at[1]),
               .n = in->sizes[1],
               .k = values->sizes[1],
               .unordered = launch->ints.count > 1 ? launch->ints.at[1] : 0,
               .flip = launch->ints.at[0] ? UINT64_MAX : 0};
  s.room = wk_least(s.n, s.k < FEW / 2 ? s.k + 1 : 3 * s.k);
  int64_t rows = in->sizes[0], grain = wk_pieces(WK_GRAIN / 8, s.n), workers = rows > grain ? wk_thread_count() : 1;
  if (in->contiguous && s.n <= wk_least(RANKED, FEW / 2 + 2 * s.k)) {
    wk_parallel(rows, grain, sort_short_rows, &s);
    return true;
  }
  wk_tensor *entries = wk_tensor_new(WK_INTS(workers, 2, s.room, sizeof(entry)), WK_UINT8, WK_CPU_DEVICE);
  if (!entries) return false;
  s.entries = wk_data(entries);
  if (workers > 1)
    wk_parallel(rows, grain, sort_rows, &s);
  else
    sort_rows(&s, 0, rows, 0);
  return true;
}
