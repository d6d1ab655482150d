/* Softmax, normalisation and attention: programs that pass over a row several times. */

/* A row, shared by the threads along x. Its first packs stay in registers, so that a row of usual length is read once.
   read(first) gives the function from e to element first + e. */
template <class T, int WIDTH, class Read> struct Row {
  static constexpr int HELD = WK_CUDA_ROW_HELD / WIDTH;
  T held[HELD][WIDTH];
  Read read;
  int64_t length;

  __device__ __forceinline__ Row(Read read, int64_t length) : read(read), length(length) {
#pragma unroll
    for (int h = 0; h < HELD; h++) fill(held[h], least(start_of(h), length - WIDTH));
  }

  __device__ __forceinline__ int64_t start_of(int64_t pack) const { return (pack * blockDim.x + threadIdx.x) * WIDTH; }

  __device__ __forceinline__ void fill(T *values, int64_t first) const {
    auto element = read(first);
#pragma unroll
    for (int e = 0; e < WIDTH; e++) values[e] = element(e);
  }

  /* Calls visit(values, first) for each of this thread's packs. */
  template <class Visit> __device__ __forceinline__ void each(Visit visit) const {
#pragma unroll
    for (int h = 0; h < HELD; h++)
      if (start_of(h) < length) visit(held[h], start_of(h));
#pragma unroll(WIDTH > 1 ? 1 : WK_CUDA_IN_FLIGHT)
    for (int64_t pack = HELD; start_of(pack) < length; pack++) {
      T values[WIDTH];
      fill(values, start_of(pack));
      visit(values, start_of(pack));
    }
  }

  template <class Step> __device__ __forceinline__ T fold(T total, Step step) const {
    each([&](const T *values, int64_t) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++) total = step(total, values[e]);
    });
    return total;
  }

  template <class Term> __device__ __forceinline__ T sum(Term term) const {
    return sum_across_x(fold(0, [&](T total, T x) { return total + term(x); }));
  }

  __device__ __forceinline__ T max() const {
    return max_across_x(fold(-INFINITY, [](T largest, T x) { return fmax(largest, x); }));
  }
};

template <int WIDTH, class E> WK_INLINE auto read_packs(const E *row) {
  return [row](int64_t first) {
    Pack<E, WIDTH> pack = load_pack<WIDTH>(row + first);
    return [pack](int e) { return convert<Computed<E>>(pack.at[e]); };
  };
}

template <int WIDTH, class E> WK_INLINE auto packed_row(const E *row, int64_t length) {
  auto read = read_packs<WIDTH>(row);
  return Row<Computed<E>, WIDTH, decltype(read)>(read, length);
}

/* The hardware's approximation is far finer than a half's rounding. */
template <class E> WK_INLINE Computed<E> exp_for(Computed<E> x) {
  if constexpr (is_half<E>) return __expf(x);
  else return exp(x);
}

/* Here and below, the spare threads of the last block redo the last row, as all must reach each barrier. */
template <class E, int WIDTH> WK_INLINE void softmax(const wk_cuda_rows &r) {
  typedef Computed<E> T;
  int64_t start = least(group_along_y(), r.rows - 1) * r.length;
  auto row = packed_row<WIDTH>((const E *)r.in + start, r.length);
  T largest = row.max(), total = row.sum([&](T x) { return exp_for<E>(x - largest); });
  if (group_along_y() >= r.rows) return;
  T scale = 1 / total, shift = log(total);
  row.each([&](const T *x, int64_t first) {
    E *out = (E *)r.out + start + first;
    if (r.logarithm) store_pack<WIDTH>(out, [&](int e) { return x[e] - largest - shift; });
    else store_pack<WIDTH>(out, [&](int e) { return exp_for<E>(x[e] - largest) * scale; });
  });
}

template <class E, int WIDTH> WK_INLINE void normalize_rows(const wk_cuda_rows &r) {
  typedef Computed<E> T;
  int64_t index = least(group_along_y(), r.rows - 1), start = index * r.length;
  auto row = packed_row<WIDTH>((const E *)r.in + start, r.length);
  T mean = r.centre ? row.sum([](T x) { return x; }) / (T)r.length : 0;
  T rstd = 1 / sqrt(row.sum([&](T x) { return (x - mean) * (x - mean); }) / (T)r.length + (T)r.eps);
  if (group_along_y() >= r.rows) return;
  if (r.mean && threadIdx.x == 0) {
    ((T *)r.mean)[index] = mean;
    ((T *)r.rstd)[index] = rstd;
  }
  row.each([&](const T *x, int64_t first) {
    Pack<E, WIDTH> weight = {}, bias = {};
    if (r.weight) weight = load_pack<WIDTH>((const E *)r.weight + first);
    if (r.bias) bias = load_pack<WIDTH>((const E *)r.bias + first);
    store_pack<WIDTH>((E *)r.out + start + first, [&](int e) {
      return (x[e] - mean) * rstd * (r.weight ? convert<T>(weight.at[e]) : 1) + convert<T>(bias.at[e]);
    });
  });
}

struct Query {
  int64_t batch, head, index;

  __device__ Query(const wk_cuda_attention &a, int64_t flat)
      : batch(flat / a.queries / a.heads), head(flat / a.queries % a.heads), index(flat % a.queries) {}

  template <class E> __device__ __forceinline__ E *head_of(const wk_cuda_heads &heads, int64_t group) const {
    return (E *)heads.data + batch * heads.strides[0] + head / group * heads.strides[1];
  }
  template <class E> __device__ __forceinline__ E *row_of(const wk_cuda_heads &heads) const {
    return head_of<E>(heads, 1) + index * heads.strides[2];
  }
  __device__ __forceinline__ int64_t visible_keys(const wk_cuda_attention &a) const {
    return a.causal ? least(a.keys, a.first_query + index + 1) : a.keys;
  }
};

/* A query that may see no key gets weights of 0, rather than the NaN of subtracting infinities. */
template <class T> WK_INLINE T pivot_of(T largest) { return largest == -INFINITY ? 0 : largest; }

/* The masked softmax that lies between attention's two matrix products. */
template <class E, int WIDTH> WK_INLINE void attention_weights(const wk_cuda_attention &a) {
  typedef Computed<E> T;
  int64_t rows = a.batch * a.heads * a.queries, flat = least(group_along_y(), rows - 1);
  Query query(a, flat);
  const E *mask = query.row_of<const E>(a.mask);
  int64_t visible = query.visible_keys(a);
  auto scores = read_packs<WIDTH>((const T *)a.q.data + flat * a.keys);
  auto read = [&](int64_t first) {
    auto score = scores(first);
    return [&, score, first](int e) -> T {
      if (first + e >= visible) return -INFINITY;
      return a.mask.data ? score(e) + convert<T>(mask[(first + e) * a.mask.strides[3]]) : score(e);
    };
  };
  Row<T, WIDTH, decltype(read)> row(read, a.keys);
  T pivot = pivot_of(row.max()), total = row.sum([&](T x) { return exp_for<E>(x - pivot); });
  if (group_along_y() >= rows) return;
  T scale = total == 0 ? 0 : 1 / total;
  row.each([&](const T *x, int64_t first) {
    store_pack<WIDTH>((E *)a.out.data + flat * a.keys + first, [&](int e) { return exp_for<E>(x[e] - pivot) * scale; });
  });
}

/* All of attention, with a block for each query. Keys come a blockful at a time: each thread scores one, and then the
   threads regroup by feature to sum the values. What is summed so far shrinks whenever the largest score grows. */
template <class E, int WIDTH> WK_INLINE void attend(const wk_cuda_attention &a) {
  typedef Computed<E> T;
  __shared__ T features[WK_CUDA_ATTENTION_DEPTH], by_thread[WK_CUDA_ATTENTION_BLOCK];
  Query query(a, blockIdx.x);
  const E *keys = query.head_of<const E>(a.k, a.group), *values = query.head_of<const E>(a.v, a.group);
  int thread = threadIdx.x, depth = (int)a.depth, columns = (int)a.value_depth;
  int column = thread % columns, part = thread / columns, parts = WK_CUDA_ATTENTION_BLOCK / columns;
  if (thread < depth) features[thread] = convert<T>(query.row_of<const E>(a.q)[thread]);

  T largest = -INFINITY, total = 0, sum = 0;
  for (int64_t first = 0, end = query.visible_keys(a); first < end; first += WK_CUDA_ATTENTION_BLOCK) {
    int count = (int)least<int64_t>(end - first, WK_CUDA_ATTENTION_BLOCK);
    __syncthreads();
    T score = -INFINITY;
    if (thread < count) {
      const E *key = keys + (first + thread) * a.k.strides[2];
      score = 0;
#pragma unroll 4
      for (int d = 0; d < depth; d += WIDTH) {
        Pack<E, WIDTH> pack = load_pack<WIDTH>(key + d);
#pragma unroll
        for (int e = 0; e < WIDTH; e++) score += features[d + e] * convert<T>(pack.at[e]);
      }
      score *= (T)a.scale;
      if (a.mask.data) score += convert<T>(query.row_of<const E>(a.mask)[(first + thread) * a.mask.strides[3]]);
    }
    T previous = largest;
    largest = fmax(largest, max_across_x(score));
    T shrink = exp(previous - pivot_of(largest)), weight = exp(score - pivot_of(largest));
    total = total * shrink + weight;
    sum *= shrink;
    by_thread[thread] = weight;
    __syncthreads();
#pragma unroll 8
    for (int j = part < parts ? part : count; j < count; j += parts)
      sum += by_thread[j] * convert<T>(values[(first + j) * a.v.strides[2] + column]);
  }

  total = sum_across_x(total);
  __syncthreads();
  by_thread[thread] = sum;
  __syncthreads();
  if (part > 0) return;
  for (int p = 1; p < parts; p++) sum += by_thread[p * columns + column];
  query.row_of<E>(a.out)[column * a.out.strides[3]] = convert<E>(total == 0 ? 0 : sum / total);
}
