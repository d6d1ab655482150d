/* What the programs share: element types and their conversion, wide loads, offsets, and sums across threads. */

struct Boolean {
  uint8_t byte;
};
struct Float16 {
  uint16_t bits;
};
struct BFloat16 {
  uint16_t bits;
};

template <class E> constexpr bool is_half = same<E, Float16> || same<E, BFloat16>;
template <class E> constexpr bool is_complex = same<E, wk_complex> || same<E, wk_complex64>;
template <class E> constexpr bool is_float = same<E, float> || same<E, double>;
template <class E> using Computed = Either<is_half<E>, float, E>;
template <class T> using Constant = Either<is_complex<T>, double, T>;

/* Converting in software would cost more than the memory traffic does. */
WK_INLINE float from_float16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  return wk_from_float16(bits);
#endif
}

WK_INLINE uint16_t to_float16(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return wk_to_float16(value);
#endif
}

WK_INLINE uint16_t to_bfloat16(float value) {
#if __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  return wk_to_bfloat16(value);
#endif
}

template <class To, class From> WK_INLINE To convert(From from) {
  if constexpr (same<To, From>) return from;
  else if constexpr (same<From, Boolean>) return convert<To>(from.byte != 0);
  else if constexpr (same<From, Float16>) return convert<To>(from_float16(from.bits));
  else if constexpr (same<From, BFloat16>) return convert<To>(wk_from_bfloat16(from.bits));
  else if constexpr (is_complex<From> && is_complex<To>) return {(decltype(To::re))from.re, (decltype(To::re))from.im};
  else if constexpr (is_complex<From> && same<To, Boolean>) return {from.re != 0 || from.im != 0};
  else if constexpr (is_complex<From>) return convert<To>(from.re);
  else if constexpr (is_complex<To>) return {(decltype(To::re))from, 0};
  else if constexpr (same<To, Boolean>) return {from != 0};
  else if constexpr (same<To, Float16>) return {to_float16((float)from)};
  else if constexpr (same<To, BFloat16>) return {to_bfloat16((float)from)};
  else if constexpr (is_float<From> && !is_float<To>) return (To)wk_to_int64(from);
  else return (To)from;
}

/* Neighbouring elements that one instruction moves. */
template <class E, int WIDTH> struct alignas(WIDTH > 1 ? sizeof(E) * WIDTH : alignof(E)) Pack {
  E at[WIDTH];
};

template <int WIDTH, class E> WK_INLINE Pack<E, WIDTH> load_pack(const E *address) {
  return *(const Pack<E, WIDTH> *)address;
}

/* Stores element(0), element(1) and so on. */
template <int WIDTH, class E, class Element> WK_INLINE void store_pack(E *address, Element element) {
  Pack<E, WIDTH> pack;
#pragma unroll
  for (int e = 0; e < WIDTH; e++) pack.at[e] = convert<E>(element(e));
  if constexpr (WIDTH > 1 && sizeof pack == sizeof(uint4)) {
    /* A plain assignment is sometimes split into a store for each element. */
    uint4 words;
    memcpy(&words, &pack, sizeof words);
    __stwb((uint4 *)address, words);
  } else {
    *(Pack<E, WIDTH> *)address = pack;
  }
}

template <class T> WK_INLINE T least(T a, T b) { return a < b ? a : b; }

WK_INLINE int64_t thread_along_x() { return (int64_t)blockIdx.x * blockDim.x + threadIdx.x; }
WK_INLINE int64_t group_along_y() { return (int64_t)blockIdx.x * blockDim.y + threadIdx.y; }

template <int OPERANDS> struct Offsets {
  int64_t at[OPERANDS];
};

template <int OPERANDS> WK_INLINE Offsets<OPERANDS> offsets_of(const wk_cuda_walk &walk, int64_t index) {
  Offsets<OPERANDS> offsets = {};
  int last = (int)walk.ndim - 1;
#pragma unroll 1
  for (int d = 0; d < last; d++) {
    const wk_cuda_dim &dim = walk.dims[d];
    uint32_t low = (uint32_t)index;
    int64_t quotient = index >> 31 ? index / dim.size : (__umulhi(low, dim.multiplier) + low) >> dim.shift;
    int64_t position = index - quotient * dim.size;
#pragma unroll
    for (int o = 0; o < OPERANDS; o++) offsets.at[o] += position * dim.strides[o];
    index = quotient;
  }
#pragma unroll
  for (int o = 0; o < OPERANDS; o++) offsets.at[o] += index * walk.dims[last].strides[o];
  return offsets;
}

/* across_warp, for all the threads that share a y. Every thread of the block must come here, blockDim.x is a power of
   two, and the block is made of whole warps. */
template <class Value, class Combine> WK_INLINE Value across_x(Value value, Combine combine) {
  __shared__ Value by_warp[WK_CUDA_ROW_BLOCK / WARP];
  value = across_warp(value, least<unsigned>(blockDim.x, WARP), combine);
  if (blockDim.x <= WARP) return value;
  unsigned warps = blockDim.x / WARP;
  Value *ours = by_warp + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % WARP == 0) ours[threadIdx.x / WARP] = value;
  __syncthreads();
  return across_warp(ours[threadIdx.x & (warps - 1)], warps, combine);
}

template <class T> WK_INLINE T sum_across_x(T value) {
  return across_x(value, [](T a, T b) { return a + b; });
}

template <class T> WK_INLINE T max_across_x(T value) {
  return across_x(value, [](T a, T b) { return fmax(a, b); });
}

/* One instruction each, where CUDA's own fast forms spend several on denormal numbers. */
WK_INLINE float rough_reciprocal(float x) {
#ifdef __CUDA_ARCH__
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return 1 / x;
#endif
}

WK_INLINE float rough_exp2(float x) {
#ifdef __CUDA_ARCH__
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return exp2(x);
#endif
}

/* In code that makes halves, these hide the functions of core/scalar/math.h, which take longer than moving two bytes
   does. They use the hardware's approximations, whose error is still far finer than a half's rounding. */
struct ForHalves {
  WK_INLINE float WK_FOR_TYPE(wk_sigmoid, float)(float x) { return rough_reciprocal(1 + rough_exp2(x * (float)(-1 / WK_LN2))); }
  WK_INLINE float WK_FOR_TYPE(wk_silu, float)(float x) { return x * wk_math_sigmoid(x); }
  WK_INLINE float WK_FOR_TYPE(wk_gelu_tanh, float)(float x) {
    return x * wk_math_sigmoid(x * ((float)WK_GELU_LINEAR + (float)WK_GELU_CUBIC * x * x));
  }

  /* The tail over e^(-x^2 / 2) is fitted, to one part in a million for |x| up to 14. */
  WK_INLINE float WK_FOR_TYPE(wk_ndtr, float)(float x) {
    const float terms[] = {-0.0654244082F, 0.182480968F, -0.0512742082F, 0.133360311F,
                           0.0865849284F,  0.107971141F, 0.106300875F};
    float t = rough_reciprocal(1 + fabs(x) * (1 / 3.75F)), fit = terms[0];
#pragma unroll
    for (int k = 1; k < 7; k++) fit = fit * t + terms[k];
    float tail = fit * t * rough_exp2(x * x * (float)(-0.5 / WK_LN2));
    return x < 0 ? tail : 1 - tail;
  }
};

/* A map's expression with its constants bound. cuda/source.c writes Code. */
template <class Code> struct Expression {
  typedef typename Code::T T;
  Constant<T> a, b, c;

  __device__ explicit Expression(const double *constants)
      : a(convert<Constant<T>>(constants[0])), b(convert<Constant<T>>(constants[1])),
        c(convert<Constant<T>>(constants[2])) {}
  __device__ __forceinline__ auto operator()(T x, T y, T z = T(), T w = T()) const {
    return Code::apply(x, y, z, w, a, b, c);
  }
};
