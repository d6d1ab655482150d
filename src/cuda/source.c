/* Writes the text that NVRTC compiles: the shared headers, a template, and a kernel's own source. */
#include <stdio.h>
#include <string.h>

#include "core/embed.h"
#include "cuda/program.h"

#ifdef WK_SLIM
#define FILE_TEXT(path) "" /* a slim build opens no driver */
#else
#define FILE_TEXT(path) WK_TEXT("\\n#line 1 \\\"" path "\\\"\\n") WK_FILE(path)
#endif

/* Every header of core/scalar is here, each after those that it uses. */
// clang-format off
WK_EMBED(wk_cuda_shared_text,
         FILE_TEXT("cuda/kernels/prelude.cuh")
         FILE_TEXT("core/scalar/frame.h")
         FILE_TEXT("core/scalar/number.h")
         FILE_TEXT("core/scalar/math.h")
         FILE_TEXT("core/scalar/activations.h")
         FILE_TEXT("core/scalar/arithmetic.h")
         FILE_TEXT("core/scalar/complex.h")
         FILE_TEXT("core/scalar/descent.h")
         FILE_TEXT("core/scalar/field.h")
         FILE_TEXT("core/scalar/fold.h")
         FILE_TEXT("core/scalar/channels.h")
         FILE_TEXT("core/scalar/log_sum.h")
         FILE_TEXT("core/scalar/philox.h")
         FILE_TEXT("core/scalar/places.h")
         FILE_TEXT("core/scalar/polynomials.h")
         FILE_TEXT("core/scalar/quantized.h")
         FILE_TEXT("core/scalar/special.h")
         FILE_TEXT("core/scalar/bessel.h")
         FILE_TEXT("core/scalar/trigonometry.h")
         FILE_TEXT("core/scalar/window.h")
         FILE_TEXT("core/scalar/resample.h")
         FILE_TEXT("core/scalar/grid.h")
         FILE_TEXT("cuda/kernels/arguments.h")
         FILE_TEXT("cuda/kernels/common.cuh"))
WK_EMBED(wk_cuda_map_text, FILE_TEXT("cuda/kernels/map.cuh"))
WK_EMBED(wk_cuda_reduce_text, FILE_TEXT("cuda/kernels/reduce.cuh"))
WK_EMBED(wk_cuda_sort_text, FILE_TEXT("cuda/kernels/sort.cuh"))
WK_EMBED(wk_cuda_product_text, FILE_TEXT("cuda/kernels/product.cuh"))
WK_EMBED(wk_cuda_rows_text, FILE_TEXT("cuda/kernels/rows.cuh"))
// clang-format on

/* A template takes the kernel's code if there is one, then `types` types, then the width if it is not 0. */
static const struct program {
  const char *name, *text, *arguments;
  int types, most_threads;
} programs[WK_CUDA_PROGRAM_COUNT] = {
    [WK_CUDA_PACKED_MAP] = {"packed_map", wk_cuda_map_text, "wk_cuda_packed_map", WK_CUDA_OPERANDS, WK_CUDA_BLOCK},
    [WK_CUDA_STRIDED_MAP] = {"strided_map", wk_cuda_map_text, "wk_cuda_strided_map", WK_CUDA_OPERANDS, WK_CUDA_BLOCK},
    [WK_CUDA_EACH_ITEM] = {"each_item", wk_cuda_map_text, "wk_cuda_items", 0, WK_CUDA_BLOCK},
    [WK_CUDA_REDUCE] = {"reduce", wk_cuda_reduce_text, "wk_cuda_reduction", 2, WK_CUDA_BLOCK},
    [WK_CUDA_REDUCE_COLUMNS] = {"reduce_columns", wk_cuda_reduce_text, "wk_cuda_reduction", 2, WK_CUDA_BLOCK},
    [WK_CUDA_ARG_REDUCE] = {"arg_reduce", wk_cuda_reduce_text, "wk_cuda_reduction", 3, WK_CUDA_BLOCK},
    [WK_CUDA_SORT_RUNS] = {"sort_runs", wk_cuda_sort_text, "wk_cuda_sorting", 1, WK_CUDA_BLOCK},
    [WK_CUDA_MERGE_RUNS] = {"merge_runs", wk_cuda_sort_text, "wk_cuda_sorting", 1, WK_CUDA_BLOCK},
    [WK_CUDA_PLAIN_PRODUCT] = {"plain_product", wk_cuda_product_text, "wk_cuda_product", 3, WK_CUDA_BLOCK},
    [WK_CUDA_SOFTMAX] = {"softmax", wk_cuda_rows_text, "wk_cuda_rows", 1, WK_CUDA_ROW_BLOCK},
    [WK_CUDA_NORMALIZE_ROWS] = {"normalize_rows", wk_cuda_rows_text, "wk_cuda_rows", 1, WK_CUDA_ROW_BLOCK},
    [WK_CUDA_ATTENTION_WEIGHTS] = {"attention_weights", wk_cuda_rows_text, "wk_cuda_attention", 1, WK_CUDA_ROW_BLOCK},
    [WK_CUDA_ATTEND] = {"attend", wk_cuda_rows_text, "wk_cuda_attention", 1, WK_CUDA_ATTENTION_BLOCK},
};

static const char *const type_names[WK_CUDA_ABSENT + 1] = {
    [WK_BOOL] = "Boolean",      [WK_UINT8] = "uint8_t",          [WK_INT8] = "int8_t",
    [WK_INT16] = "int16_t",     [WK_INT32] = "int32_t",          [WK_INT64] = "int64_t",
    [WK_FLOAT16] = "Float16",   [WK_BFLOAT16] = "BFloat16",      [WK_FLOAT32] = "float",
    [WK_FLOAT64] = "double",    [WK_COMPLEX64] = "wk_complex64", [WK_COMPLEX128] = "wk_complex",
    [WK_CUDA_ABSENT] = "Absent"};

/* T in an item kernel that only moves values, which is the one sort that takes uint8. */
static const char *const bits_names[WK_DTYPE_COUNT] = {[WK_UINT8] = "uint8_t",
                                                       [WK_INT16] = "uint16_t",
                                                       [WK_INT32] = "uint32_t",
                                                       [WK_INT64] = "uint64_t",
                                                       [WK_COMPLEX128] = "wk_bits128"};

/* With no `text`, it only measures. */
typedef struct writer {
  char *text;
  size_t length;
} writer;

static void write_all(writer *to, const char *const *pieces) {
  for (; *pieces; pieces++) {
    size_t length = strlen(*pieces);
    if (to->text) memcpy(to->text + to->length, *pieces, length);
    to->length += length;
  }
}
#define WRITE(to, ...) write_all(to, (const char *const[]){__VA_ARGS__, NULL})

static void write_code(writer *to, const wk_cuda_variant *variant, const char *entry) {
  const wk_kernel *kernel = variant->kernel;
  bool items = variant->program == WK_CUDA_EACH_ITEM, bits = items && kernel->dtypes & 1U << WK_UINT8;
  bool makes_halves = !items && variant->dtype == WK_FLOAT32 && wk_is_half(variant->types[0]);
  WRITE(to, "struct ", entry, makes_halves ? "_code : ForHalves" : "_code", " {\n  typedef ",
        (bits ? bits_names : type_names)[variant->dtype], " T;\n");
  if (items)
    WRITE(to, "  WK_INLINE void run(const wk_frame *k, int64_t item) {", kernel->source, "}\n");
  else
    WRITE(to, "  WK_INLINE ", kernel->yields_bool ? "bool" : "T",
          " apply(T x, T y, T z, T w, Constant<T> a, Constant<T> b, Constant<T> c) { return (", kernel->source,
          "); }\n");
  WRITE(to, "};\n");
}

static void write_entry(writer *to, const wk_cuda_variant *variant, const char *entry) {
  const struct program *program = &programs[variant->program];
  WRITE(to, "#line 1 \"", entry, "\"\n");
  if (variant->kernel) write_code(to, variant, entry);
  WRITE(to, "extern \"C\" __global__ void __launch_bounds__(", wk_text("%d", program->most_threads), ") ", entry,
        "(WK_ARGUMENTS ", program->arguments, " arguments) {\n  ", program->name, "<");
  if (variant->kernel) WRITE(to, entry, "_code");
  for (int i = 0; i < program->types; i++) {
    int type = variant->types[i];
    if (i > 0 || variant->kernel) WRITE(to, ", ");
    if (type < WK_CUDA_BY_VALUE)
      WRITE(to, type_names[type]);
    else
      WRITE(to, "ByValue<", type_names[type - WK_CUDA_BY_VALUE], ">");
  }
  WRITE(to, variant->width ? wk_text(", %d", variant->width) : "", ">(arguments);\n}\n");
}

static bool write_source(writer *to, const wk_cuda_variant *variants, int count) {
  WRITE(to, wk_cuda_shared_text);
  for (int i = 0; i < count; i++) {
    const char *text = programs[variants[i].program].text, *entry = wk_cuda_entry_name(&variants[i], i);
    int first_user = 0;
    while (programs[variants[first_user].program].text != text) first_user++;
    if (first_user == i) WRITE(to, text);
    if (!entry) return false;
    write_entry(to, &variants[i], entry);
  }
  WRITE(to, "}\n");
  return true;
}

/* Profilers show this name. */
const char *wk_cuda_entry_name(const wk_cuda_variant *variant, int place) {
  enum { NAME_SIZE = 128 };
  const char *title = variant->kernel ? variant->kernel->name : programs[variant->program].name;
  char *name = wk_scratch(NAME_SIZE, 1);
  if (name) snprintf(name, NAME_SIZE, "wick_%.96s_%d", title, place);
  return name;
}

const char *wk_cuda_source(const wk_cuda_variant *variants, int count) {
  writer measured = {0};
  if (!write_source(&measured, variants, count)) return NULL;
  writer written = {wk_scratch(measured.length + 1, 1), 0};
  return written.text && write_source(&written, variants, count) ? written.text : NULL;
}
