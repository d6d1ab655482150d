/* Stands before all kernel text, and gives it what the host's C headers give it on the cpu: NVRTC has none of them.
   The namespace, which cuda/source.c closes, lets the maths below hide CUDA's own overloads. */
namespace wick {

typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;

#undef NULL
#define NULL nullptr
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define INT64_MIN (-INT64_MAX - 1)
#define UINT32_MAX 4294967295U
#define UINT64_MAX 18446744073709551615ULL
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#define FLT_EPSILON 0x1p-23F
#define FLT_MIN 0x1p-126F
#define FLT_MAX 0x1.fffffep127F
#define DBL_EPSILON 0x1p-52
#define DBL_MIN 0x1p-1022
#define DBL_MAX 0x1.fffffffffffffp1023
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FC00000)

#define WK_FUNCTION static __device__ inline
#define WK_INLINE static __device__ __forceinline__
#define WK_TABLE static __device__ const
#define WK_UNUSED
#define WK_SIMD

/* Spares each thread its own copy of a kernel's arguments. It does not compile for cards before Volta. */
#if __CUDA_ARCH__ >= 700
#define WK_ARGUMENTS const __grid_constant__
#else
#define WK_ARGUMENTS const
#endif

/* An item's threads lie along x, in every block along y. */
#define WK_EACH_LANE(lane, count)                                                                                      \
  for (int64_t lane = blockIdx.y * blockDim.x + threadIdx.x, lane##_end = (count); lane < lane##_end;                  \
       lane += gridDim.y * blockDim.x)

WK_INLINE void wk_atomic_add(float *address, float value) { atomicAdd(address, value); }
WK_INLINE void wk_atomic_add(double *address, double value) { atomicAdd(address, value); }
WK_INLINE void wk_atomic_add(int64_t *address, int64_t value) { atomicAdd((uint64_t *)address, (uint64_t)value); }
WK_INLINE bool wk_claim(int *flag) { return atomicExch(flag, 1) == 0; }

enum { WARP = 32 };

/* Combines the values of each `lanes` neighbouring threads of a warp, and gives all of them the result. */
template <class Value, class Combine> WK_INLINE Value across_warp(Value value, unsigned lanes, Combine combine) {
  for (unsigned step = lanes / 2; step > 0; step /= 2) {
    uint32_t words[sizeof value / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (unsigned w = 0; w < sizeof value / 4; w++) words[w] = __shfl_xor_sync(UINT32_MAX, words[w], step);
    Value other;
    memcpy(&other, words, sizeof value);
    value = combine(value, other);
  }
  return value;
}

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;

template <bool FIRST, class A, class B> struct Choice {
  typedef A Type;
};
template <class A, class B> struct Choice<false, A, B> {
  typedef B Type;
};
template <bool FIRST, class A, class B> using Either = typename Choice<FIRST, A, B>::Type;

/* The rule of <tgmath.h>: in float if every argument is one, and else in double. */
#define WK_BY_ARGUMENTS(name)                                                                                          \
  template <class... Types> WK_INLINE auto name(Types... values) {                                                     \
    if constexpr ((same<Types, float> && ...)) return ::name##f(values...);                                            \
    else return ::name((double)values...);                                                                             \
  }

// clang-format off
WK_BY_ARGUMENTS(acos) WK_BY_ARGUMENTS(acosh) WK_BY_ARGUMENTS(asin) WK_BY_ARGUMENTS(asinh) WK_BY_ARGUMENTS(atan)
WK_BY_ARGUMENTS(atan2) WK_BY_ARGUMENTS(atanh) WK_BY_ARGUMENTS(cbrt) WK_BY_ARGUMENTS(ceil) WK_BY_ARGUMENTS(copysign)
WK_BY_ARGUMENTS(cos) WK_BY_ARGUMENTS(cosh) WK_BY_ARGUMENTS(erf) WK_BY_ARGUMENTS(erfc) WK_BY_ARGUMENTS(exp)
WK_BY_ARGUMENTS(exp2) WK_BY_ARGUMENTS(expm1) WK_BY_ARGUMENTS(fabs) WK_BY_ARGUMENTS(floor) WK_BY_ARGUMENTS(fma)
WK_BY_ARGUMENTS(fmax) WK_BY_ARGUMENTS(fmin) WK_BY_ARGUMENTS(fmod) WK_BY_ARGUMENTS(hypot) WK_BY_ARGUMENTS(ilogb)
WK_BY_ARGUMENTS(lgamma) WK_BY_ARGUMENTS(log) WK_BY_ARGUMENTS(log10) WK_BY_ARGUMENTS(log1p) WK_BY_ARGUMENTS(log2)
WK_BY_ARGUMENTS(logb) WK_BY_ARGUMENTS(nearbyint) WK_BY_ARGUMENTS(nextafter) WK_BY_ARGUMENTS(pow)
WK_BY_ARGUMENTS(remainder) WK_BY_ARGUMENTS(rint) WK_BY_ARGUMENTS(round) WK_BY_ARGUMENTS(sin) WK_BY_ARGUMENTS(sinh)
WK_BY_ARGUMENTS(sqrt) WK_BY_ARGUMENTS(tan) WK_BY_ARGUMENTS(tanh) WK_BY_ARGUMENTS(tgamma) WK_BY_ARGUMENTS(trunc)
// clang-format on
