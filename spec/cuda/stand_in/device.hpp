/* What NVRTC has built in, for the host's compiler. It includes nothing, which keeps each compilation short. */
#define __CUDACC_RTC__ 1
#define __device__
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

typedef decltype(sizeof 0) size_t;

extern "C" {
const stand_in_machine *machine;
}

#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->threads)
#define gridDim (machine->blocks)
#define __syncthreads() machine->synchronize()
#define __shfl_xor_sync(members, value, lane_mask) machine->shuffle(value, lane_mask)

#define memcpy __builtin_memcpy
#define memset __builtin_memset
#define isnan __builtin_isnan
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite
#define signbit __builtin_signbit
#define __int_as_float(bits) __builtin_bit_cast(float, bits)
#define __umulhi(a, b) ((unsigned)((unsigned long long)(a) * (b) >> 32))
#define __expf expf

struct alignas(16) uint4 {
  unsigned words[4];
};
inline void __stwb(uint4 *address, uint4 value) { *address = value; }

/* The compiler calls these at each access to memory, as it would for its own thread sanitizer. */
#define UNWATCHED __attribute__((no_sanitize("thread"), visibility("hidden")))
#define WATCH(bytes)                                                                                                   \
  UNWATCHED void __tsan_read##bytes(void *address) { machine->access(address, bytes, 0); }                             \
  UNWATCHED void __tsan_write##bytes(void *address) { machine->access(address, bytes, 1); }
extern "C" {
WATCH(1) WATCH(2) WATCH(4) WATCH(8) WATCH(16)
UNWATCHED void __tsan_read_range(void *address, size_t bytes) { machine->access(address, bytes, 0); }
UNWATCHED void __tsan_write_range(void *address, size_t bytes) { machine->access(address, bytes, 1); }
UNWATCHED void __tsan_init() {}
}

/* Threads take turns, and only at barriers. */
template <class T> UNWATCHED void atomicAdd(T *address, T value) { *address += value; }

UNWATCHED inline int atomicExch(int *address, int value) {
  int previous = *address;
  *address = value;
  return previous;
}

#define UNARY(name) double name(double) noexcept; float name##f(float) noexcept;
#define BINARY(name) double name(double, double) noexcept; float name##f(float, float) noexcept;
extern "C" {
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(cbrt) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor) UNARY(lgamma)
UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(logb) UNARY(nearbyint) UNARY(rint) UNARY(round) UNARY(sin)
UNARY(sinh) UNARY(sqrt) UNARY(tan) UNARY(tanh) UNARY(tgamma) UNARY(trunc) UNARY(j0) UNARY(j1) UNARY(y0) UNARY(y1)
BINARY(atan2) BINARY(copysign) BINARY(fmax) BINARY(fmin) BINARY(fmod) BINARY(hypot) BINARY(nextafter) BINARY(pow)
BINARY(remainder)
double fma(double, double, double) noexcept;
float fmaf(float, float, float) noexcept;
int ilogb(double) noexcept;
int ilogbf(float) noexcept;
double ldexp(double, int) noexcept;
double frexp(double, int *) noexcept;
long long llabs(long long) noexcept;
}
#undef UNARY
#undef BINARY

/* The host's library lacks these two. The z >= 0 where erf(z) = p and erfc(z) = q is bisected by its bits, on the
   smaller of the two, which is the exact one. */
inline double erf_root(double p, double q) {
  if (!(q > 0)) return q == 0 ? __builtin_inf() : __builtin_nan("");
  unsigned long long low = 0, high = __builtin_bit_cast(unsigned long long, 30.0);
  while (low < high) {
    unsigned long long middle = low + (high - low) / 2;
    double z = __builtin_bit_cast(double, middle);
    if (p < q ? erf(z) < p : erfc(z) > q) low = middle + 1;
    else high = middle;
  }
  return __builtin_bit_cast(double, low);
}
template <class T> T erfinv(T x) { return (T)copysign(erf_root(fabs(x), 1 - fabs(x)), x); }
template <class T> T erfcinv(T x) { return (T)(x > 1 ? -erf_root(x - 1.0, 2.0 - x) : erf_root(1.0 - x, x)); }

/* It lacks these too. Where long double's exp would overflow, the asymptotic series takes over. */
inline double erfcx(double x) {
  if (!(x > 100)) return (double)(__builtin_expl((long double)x * x) * __builtin_erfcl(x));
  double z = 0.5 / (x * x);
  return (1 - z * (1 - 3 * z * (1 - 5 * z))) / 1.77245385090551602730 / x;
}
inline int __ffsll(long long bits) { return __builtin_ffsll(bits); }

/* nvrtc.c adds one of these for each kernel. */
template <auto KERNEL, class Arguments> constexpr stand_in_entry entry_of(void (*)(Arguments), unsigned most_threads) {
  return {[](const void *arguments) { KERNEL(*(const Arguments *)arguments); }, sizeof(Arguments), most_threads};
}
