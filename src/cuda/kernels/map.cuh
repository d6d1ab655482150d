/* Maps and item kernels. */

template <class E> struct ByValue {};
struct Absent {};

/* One pack of an input, as it was loaded. Conversion waits until `at`, so that several loads can be in flight. */
template <class E, int WIDTH> struct Input {
  Pack<E, WIDTH> pack;

  __device__ __forceinline__ void load(const wk_cuda_packed_map &map, int operand, int64_t offset) {
    const E *address = (const E *)map.operands[operand].data + offset;
    if (WIDTH > 1 && map.repeats >> operand & 1) {
#pragma unroll
      for (int e = 0; e < WIDTH; e++) pack.at[e] = *address;
    } else {
      pack = load_pack<WIDTH>(address);
    }
  }
  template <class T> __device__ __forceinline__ T at(int e) const { return convert<T>(pack.at[e]); }
};

template <class E, int WIDTH> struct Input<ByValue<E>, WIDTH> {
  E value;

  __device__ __forceinline__ void load(const wk_cuda_packed_map &map, int operand, int64_t) {
    wk_bits128 bytes = map.operands[operand].value;
    memcpy(&value, &bytes, sizeof value);
  }
  template <class T> __device__ __forceinline__ T at(int) const { return convert<T>(value); }
};

template <int WIDTH> struct Input<Absent, WIDTH> {
  __device__ __forceinline__ void load(const wk_cuda_packed_map &, int, int64_t) {}
  template <class T> __device__ __forceinline__ T at(int) const { return T(); }
};

template <class Code, class Out, class X, class Y, class Z, class W, int WIDTH> struct MapStep {
  Input<X, WIDTH> x;
  Input<Y, WIDTH> y;
  Input<Z, WIDTH> z;
  Input<W, WIDTH> w;
  Out *out;

  __device__ __forceinline__ void load(const wk_cuda_packed_map &map, Offsets<WK_CUDA_OPERANDS> offsets) {
    out = (Out *)map.operands[0].data + offsets.at[0];
    x.load(map, 1, offsets.at[1]);
    y.load(map, 2, offsets.at[2]);
    z.load(map, 3, offsets.at[3]);
    w.load(map, 4, offsets.at[4]);
  }

  __device__ __forceinline__ void store(const wk_cuda_packed_map &map) const {
    typedef typename Code::T T;
    Expression<Code> expression(map.constants);
    store_pack<WIDTH>(out, [&](int e) {
      return expression(x.template at<T>(e), y.template at<T>(e), z.template at<T>(e), w.template at<T>(e));
    });
  }

  __device__ __forceinline__ void run_packed(const wk_cuda_packed_map &map, int64_t first) {
    Offsets<WK_CUDA_OPERANDS> offsets;
#pragma unroll
    for (int o = 0; o < WK_CUDA_OPERANDS; o++) offsets.at[o] = map.repeats >> o & 1 ? 0 : first;
    load(map, offsets);
    store(map);
  }
};

/* A thread takes one pack. The first few also take one each of the elements that are left over. */
template <class Code, class Out, class X, class Y, class Z, class W, int WIDTH>
WK_INLINE void packed_map(const wk_cuda_packed_map &map) {
  int64_t thread = thread_along_x(), whole = map.count & -(int64_t)WIDTH;
  if (thread * WIDTH < whole) MapStep<Code, Out, X, Y, Z, W, WIDTH>().run_packed(map, thread * WIDTH);
  if constexpr (WIDTH > 1)
    if (whole + thread < map.count) MapStep<Code, Out, X, Y, Z, W, 1>().run_packed(map, whole + thread);
}

template <class Code, class Out, class X, class Y, class Z, class W, int WIDTH>
WK_INLINE void strided_map(const wk_cuda_strided_map &arguments) {
  constexpr int STEPS = WIDTH > 1 ? 1 : WK_CUDA_IN_FLIGHT;
  const wk_cuda_walk &walk = arguments.walk;
  int64_t first = (int64_t)blockIdx.x * (STEPS * WK_CUDA_BLOCK) + threadIdx.x;
  MapStep<Code, Out, X, Y, Z, W, WIDTH> steps[STEPS] = {};
#pragma unroll
  for (int s = 0; s < STEPS; s++)
    if (first + s * WK_CUDA_BLOCK < walk.count)
      steps[s].load(arguments.map, offsets_of<WK_CUDA_OPERANDS>(walk, first + s * WK_CUDA_BLOCK));
#pragma unroll
  for (int s = 0; s < STEPS; s++)
    if (first + s * WK_CUDA_BLOCK < walk.count) steps[s].store(arguments.map);
}

template <class Code> WK_INLINE void each_item(const wk_cuda_items &items) {
  for (int64_t item = group_along_y(); item < items.count; item += (int64_t)gridDim.x * blockDim.y)
    Code::run(&items.frame, item);
}
