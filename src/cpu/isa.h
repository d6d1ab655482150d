/* Compiles a function once for each instruction set, to be chosen at run time. */
#ifndef WK_CPU_ISA_H
#define WK_CPU_ISA_H

/* The baseline is SSE2 on x86-64 and NEON on aarch64. */
typedef enum wk_isa { WK_BASELINE, WK_AVX2, WK_AVX512, WK_ISA_COUNT } wk_isa;

/* The best that the processor has, capped by the environment variable WICK_ISA. Set by wk_cpu_start. */
extern wk_isa wk_cpu_isa;
extern const char *const wk_isa_names[WK_ISA_COUNT];

/* Marks a loop whose turns are independent, so that it is vectorised without checks for aliasing. */
#define WK_SIMD _Pragma("omp simd")

/* WK_CLONED(name, (parameters), { body }) defines static void functions, and WK_CLONES(name) is the initialiser of an
   array of them, indexed by wk_cpu_isa. WK_UNCLONED and WK_BASELINE_ONLY do the same with one copy. */
#define WK_UNCLONED(name, parameters, ...) static void name##_baseline parameters __VA_ARGS__
#define WK_BASELINE_ONLY(name)                                                                                         \
  { name##_baseline, name##_baseline, name##_baseline }

#ifdef __x86_64__
#define WK_TARGET_AVX2 __attribute__((target("avx2,fma,f16c,bmi2")))
#define WK_TARGET_AVX512 __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,avx2,fma,f16c,bmi2")))
#endif

#if defined __x86_64__ && defined WK_SLIM
/* AVX2's loops serve AVX-512 too, and the baseline's, which few processors now need, are compiled for size. */
#define WK_CLONED(name, parameters, ...)                                                                               \
  __attribute__((cold)) static void name##_baseline parameters __VA_ARGS__                                             \
      WK_TARGET_AVX2 static void name##_avx2 parameters __VA_ARGS__
#define WK_CLONES(name)                                                                                                \
  { name##_baseline, name##_avx2, name##_avx2 }
#elif defined __x86_64__
#define WK_CLONED(name, parameters, ...)                                                                               \
  static void name##_baseline parameters __VA_ARGS__ WK_TARGET_AVX2 static void name##_avx2 parameters __VA_ARGS__     \
      WK_TARGET_AVX512 static void name##_avx512 parameters __VA_ARGS__
#define WK_CLONES(name)                                                                                                \
  { name##_baseline, name##_avx2, name##_avx512 }
#else
#define WK_CLONED WK_UNCLONED
#define WK_CLONES WK_BASELINE_ONLY
#endif

#endif
