/* Reductions. They have no identity to start from, so the host gives every thread at least one element. */

/* Combines the values of the threads that share an x. The one with a y of 0 gets the result. */
template <class Value, class Combine> WK_INLINE Value across_y(Value value, Combine combine) {
  __shared__ Value by_thread[WK_CUDA_BLOCK];
  Value *mine = by_thread + threadIdx.y * blockDim.x + threadIdx.x;
  for (unsigned step = blockDim.y / 2; step > 0; step /= 2) {
    *mine = value;
    __syncthreads();
    if (threadIdx.y < step) value = combine(value, mine[step * blockDim.x]);
    __syncthreads();
  }
  return value;
}

/* Combines digest(fetch(i), i) for i from `first` in steps. A whole batch is fetched before any of it is used, with no
   branch between, which keeps its loads in flight together. Past the end, it fetches its first again. */
template <int BATCH, class Fetch, class Digest, class Combine>
WK_INLINE auto fold_range(int64_t first, int64_t step, int64_t end, Fetch fetch, Digest digest, Combine combine) {
  decltype(digest(fetch(first), first)) total = {};
#pragma unroll 1
  for (int64_t i = first; i < end; i += BATCH * step) {
    decltype(fetch(i)) batch[BATCH];
#pragma unroll
    for (int b = 0; b < BATCH; b++) batch[b] = fetch(i + b * step < end ? i + b * step : i);
    auto part = digest(batch[0], i);
#pragma unroll
    for (int b = 1; b < BATCH; b++) {
      auto longer = combine(part, digest(batch[b], i + b * step));
      if (i + b * step < end) part = longer;
    }
    total = i == first ? part : combine(total, part);
  }
  return total;
}

/* start(element, index) makes a Value, and finish(value, offset) stores an output. */
template <class Value, class In, int WIDTH, class Start, class Combine, class Finish>
WK_INLINE void fold(const wk_cuda_reduction &r, Start start, Combine combine, Finish finish) {
  int64_t outputs = r.kept.count, wanted = r.along_x ? group_along_y() : thread_along_x();
  int64_t output = least(wanted, outputs - 1);
  int64_t lane = r.along_x ? threadIdx.x : threadIdx.y, lanes = r.along_x ? blockDim.x : blockDim.y;
  Offsets<2> offsets = offsets_of<2>(r.kept, output);
  const In *in = (const In *)r.in + offsets.at[0];
  Value *partials = (Value *)r.partials + output;

  Value value;
  if (r.splits > 0) {
    auto fetch = [&](int64_t split) { return partials[split * outputs]; };
    value = fold_range<1>(lane, lanes, r.splits, fetch, [](Value partial, int64_t) { return partial; }, combine);
  } else {
    auto fetch = [&](int64_t i) { return load_pack<WIDTH>(in + offsets_of<1>(r.reduced, i).at[0]); };
    auto digest = [&](Pack<In, WIDTH> pack, int64_t i) {
      Value part = start(pack.at[0], i * WIDTH);
#pragma unroll
      for (int e = 1; e < WIDTH; e++) part = combine(part, start(pack.at[e], i * WIDTH + e));
      return part;
    };
    constexpr int BATCH = sizeof(Pack<In, WIDTH>) > 4 ? WK_CUDA_IN_FLIGHT : 2 * WK_CUDA_IN_FLIGHT;
    value = fold_range<BATCH>(blockIdx.y * lanes + lane, gridDim.y * lanes, r.reduced.count, fetch, digest, combine);
  }
  value = r.along_x ? across_x(value, combine) : across_y(value, combine);

  if (lane > 0 || wanted != output) return;
  if (gridDim.y > 1) partials[blockIdx.y * outputs] = value;
  else finish(value, offsets.at[1]);
}

template <class Code, class Out, class In, int WIDTH> WK_INLINE void reduce(const wk_cuda_reduction &r) {
  typedef typename Code::T T;
  Expression<Code> expression(r.constants);
  auto start = [](In element, int64_t) { return convert<T>(element); };
  auto combine = [&](T x, T y) { return convert<T>(expression(x, y)); };
  auto finish = [&](T total, int64_t offset) { ((Out *)r.out)[offset] = convert<Out>(total); };
  fold<T, In, WIDTH>(r, start, combine, finish);
}

/* Each element of a pack goes to an output of its own, and both walks count in packs. */
template <class Code, class Out, class In, int WIDTH> WK_INLINE void reduce_columns(const wk_cuda_reduction &r) {
  typedef typename Code::T T;
  struct Totals {
    T at[WIDTH];
  };
  Expression<Code> expression(r.constants);
  auto start = [](Pack<In, WIDTH> pack, int64_t) {
    Totals totals;
#pragma unroll
    for (int e = 0; e < WIDTH; e++) totals.at[e] = convert<T>(pack.at[e]);
    return totals;
  };
  auto combine = [&](Totals x, Totals y) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) x.at[e] = convert<T>(expression(x.at[e], y.at[e]));
    return x;
  };
  fold<Totals, Pack<In, WIDTH>, 1>(r, start, combine, [&](Totals totals, int64_t offset) {
#pragma unroll
    for (int e = 0; e < WIDTH; e++) ((Out *)r.out)[offset + e] = convert<Out>(totals.at[e]);
  });
}

template <class T> struct Candidate {
  T value;
  int64_t index;
};

template <class T, class Out, class In, int WIDTH> WK_INLINE void arg_reduce(const wk_cuda_reduction &r) {
  auto better = [&](Candidate<T> a, Candidate<T> b) {
    bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
    if (a.value == b.value || (a_is_nan && b_is_nan)) return a.index < b.index ? a : b;
    return a_is_nan || (r.largest ? a.value > b.value : a.value < b.value) ? a : b;
  };
  auto start = [](In element, int64_t index) { return Candidate<T>{convert<T>(element), index}; };
  fold<Candidate<T>, In, WIDTH>(r, start, better, [&](Candidate<T> best, int64_t offset) {
    ((Out *)r.out)[offset] = convert<Out>(best.value);
    r.positions[offset] = best.index + 1;
  });
}
