/* A stable merge sort. Ties go by position, so no two entries are equal and any network will do for the first runs. */

typedef wk_cuda_sort_entry Entry;

/* Unsigned keys in the order of the values, with every NaN last and the two zeros alike. */
template <class E> WK_INLINE uint64_t key_of(E value) {
  const uint64_t sign = 1ULL << 63;
  if constexpr (same<E, int64_t>) {
    return (uint64_t)value ^ sign;
  } else {
    Either<same<E, float>, uint32_t, uint64_t> bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t key = value == 0 ? 0 : (uint64_t)bits << (64 - 8 * sizeof bits);
    return value != value ? UINT64_MAX : key & sign ? ~key : key | sign;
  }
}

WK_INLINE bool precedes(Entry a, Entry b) { return a.key < b.key || (a.key == b.key && a.position < b.position); }

template <class E> WK_INLINE E element_at(const wk_cuda_sorting &s, int64_t row, int64_t position) {
  return ((const E *)s.in)[row * s.row_stride + position * s.stride];
}

/* Gives an entry its rank in a run of `width`. */
template <class E>
WK_INLINE void place(const wk_cuda_sorting &s, Entry entry, int64_t row, int64_t run, int64_t width, int64_t rank) {
  if (rank >= s.kept) return;
  if (s.to) {
    s.to[row * s.pitch + run * least(width, s.kept) + rank] = entry;
  } else {
    ((E *)s.values)[row * s.kept + rank] = element_at<E>(s, row, entry.position);
    s.positions[row * s.kept + rank] = entry.position + 1;
  }
}

/* A block sorts a tile of whole runs with Batcher's bitonic network, in the form where every comparison ascends. */
template <class E> WK_INLINE void sort_runs(const wk_cuda_sorting &s) {
  __shared__ Entry tile[WK_CUDA_SORT_TILE];
  int width = (int)s.width;
  int64_t runs = (s.length + width - 1) / width, first_run = (int64_t)blockIdx.x * (WK_CUDA_SORT_TILE / width);
  for (int slot = threadIdx.x; slot < WK_CUDA_SORT_TILE; slot += WK_CUDA_BLOCK) {
    int64_t run = first_run + slot / width, row = run / runs, position = run % runs * width + slot % width;
    uint64_t key = UINT64_MAX;
    if (row < s.rows && position < s.length) key = key_of(element_at<E>(s, row, position)) ^ -(uint64_t)s.descending;
    tile[slot] = {key, position};
  }
  for (int size = 2; size <= width; size *= 2) {
    for (int step = size / 2; step > 0; step /= 2) {
      __syncthreads();
      for (int pair = threadIdx.x; pair < WK_CUDA_SORT_TILE / 2; pair += WK_CUDA_BLOCK) {
        int low = 2 * pair - (pair & (step - 1)), high = low ^ (2 * step == size ? size - 1 : step);
        Entry a = tile[low], b = tile[high];
        if (precedes(b, a)) {
          tile[low] = b;
          tile[high] = a;
        }
      }
    }
  }
  __syncthreads();
  for (int slot = threadIdx.x; slot < WK_CUDA_SORT_TILE; slot += WK_CUDA_BLOCK) {
    int64_t run = first_run + slot / width, row = run / runs;
    if (row < s.rows && tile[slot].position < s.length) place<E>(s, tile[slot], row, run % runs, width, slot % width);
  }
}

/* Merges pairs of runs. A thread takes an entry, and bisects the other run for how many of its entries come first. */
template <class E> WK_INLINE void merge_runs(const wk_cuda_sorting &s) {
  int64_t held = least(s.width, s.kept), slots = (s.length + s.width - 1) / s.width * held;
  int64_t row = thread_along_x() / slots, slot = thread_along_x() % slots, run = slot / held, rank = slot % held;
  if (row >= s.rows || run * s.width + rank >= s.length) return;
  const Entry *entries = s.from + row * s.pitch;
  Entry entry = entries[slot];
  int64_t other = run ^ 1, low = 0, high = least(held, s.length - other * s.width);
  while (low < high) {
    int64_t middle = (low + high) / 2;
    if (precedes(entries[other * held + middle], entry)) low = middle + 1;
    else high = middle;
  }
  place<E>(s, entry, row, run / 2, 2 * s.width, rank + low);
}
