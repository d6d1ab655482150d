/* Linked into a copy of the module, this repeats the cpu's launches on CUDA, from the same memory, and fails one
   if the two disagree. So the ordinary specs, run on that copy, compare every kernel that they reach: gradients and
   random numbers too. With WICK_MIRROR_REPORT set, it ends by naming the kernels that they did not reach. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/routines.h"
#include "core/scalar/number.h"
#include "cpu/cpu.h"
#include "cuda/cuda.h"

enum { MOST_OPERANDS = WK_FRAME_OUTPUTS + WK_FRAME_INPUTS, LARGEST_STORAGE = 1 << 22, MOST_KERNELS = 4096 };

static const wk_device gpu = {WK_CUDA, 0};
static int64_t compared;

static struct tally {
  const wk_kernel *kernel;
  int launches;
} tallies[MOST_KERNELS];

static int *launches_of(const wk_kernel *kernel) {
  struct tally *tally = tallies;
  while (tally->kernel && tally->kernel != kernel && tally < tallies + MOST_KERNELS - 1) tally++;
  tally->kernel = kernel;
  return &tally->launches;
}

/* A few kernels make most of the launches, so after its first many, each is only sampled. */
static bool is_due(const wk_launch *launch) {
  enum { FIRST_MANY = 100, SAMPLING = 97 };
  static int by_routine[MOST_KERNELS];
  int earlier = (*(launch->kernel ? launches_of(launch->kernel) : &by_routine[launch->routine]))++;
  return earlier < FIRST_MANY || earlier % SAMPLING == 0;
}

/* These are launched differently on the cpu (WK_SIDE_BY_SIDE), so routines_on_gpu.lua compares their operators. */
static bool takes_columns_side_by_side(const wk_kernel *kernel) {
  return kernel && (strstr(kernel->source, "WK_SCAN(") || strstr(kernel->source, "WK_WALK(") ||
                    strstr(kernel->source, "WK_MOST_CHANNELS") || strstr(kernel->source, "WK_POLYNOMIALS_AT_ONCE"));
}

static void report(void) {
  printf("%" PRId64 " launches were compared. These kernels were never reached:", compared);
  for (const wk_kernel_entry *entry = wk_kernels; entry; entry = entry->next)
    if (!*launches_of(entry->kernel) && !takes_columns_side_by_side(entry->kernel)) printf(" %s", entry->kernel->name);
  printf("\n");
}

static wk_tensor *bytes_of(wk_storage *storage) {
  return storage ? wk_tensor_over(storage, WK_UINT8, WK_INTS(storage->bytes), WK_INTS(1), 0) : NULL;
}

static wk_storage *copy_to(wk_device device, wk_storage *storage) {
  wk_tensor *to = bytes_of(wk_storage_new(device, storage->bytes)), *from = bytes_of(storage);
  wk_launch transfer = {WK_TRANSFER, .outputs = WK_TENSORS(to), .inputs = WK_TENSORS(from), .ints = WK_INTS(false)};
  return to && from && (!storage->bytes || wk_cuda_backend.run(&transfer, gpu)) ? to->storage : NULL;
}

static wk_tensor *same_view_of(wk_storage *storage, const wk_tensor *like) {
  return storage ? wk_tensor_over(storage, like->dtype, wk_shape(like), wk_strides(like), like->offset) : NULL;
}

/* Operands that share a storage still do. */
static bool make_twins(wk_tensor **twins, wk_tensor *const *operands, int count, bool numbers_stay) {
  for (int i = 0; i < count; i++) {
    wk_tensor *operand = twins[i] = operands[i];
    if (operand == WK_NONE || (numbers_stay && operand->is_number && i > 0)) continue;
    wk_storage *storage = NULL;
    for (int j = 0; j < i; j++)
      if (twins[j] != operands[j] && operands[j]->storage == operand->storage) storage = twins[j]->storage;
    twins[i] = same_view_of(storage ? storage : copy_to(gpu, operand->storage), operand);
    if (!twins[i]) return false;
  }
  return true;
}

static const char *address_of(const wk_tensor *tensor, int64_t flat) {
  int64_t offset = 0;
  for (int d = tensor->ndim - 1; d >= 0; flat /= tensor->sizes[d--])
    offset += flat % tensor->sizes[d] * tensor->strides[d];
  return (const char *)wk_data(tensor) + offset * wk_element_size(tensor);
}

static wk_complex element_of(const wk_tensor *tensor, int64_t flat) {
  wk_complex value;
  wk_cpu_converter(WK_COMPLEX128, tensor->dtype)(1, &value, 1, address_of(tensor, flat), 1);
  return value;
}

static bool near(double a, double b, double margin) { return a == b || (a != a && b != b) || fabs(a - b) <= margin; }

/* The devices add in different orders, so the margin follows the largest element. */
static bool agree(const wk_launch *launch, const wk_tensor *expected, const wk_tensor *actual) {
  double largest = 1, epsilon = wk_dtypes[expected->dtype].epsilon;
  if (epsilon > 0 && launch->routine != WK_COPY) epsilon = fmax(epsilon, wk_dtypes[launch->dtype].epsilon);
  for (int64_t i = 0; i < expected->numel; i++) {
    double size = hypot(element_of(expected, i).re, element_of(expected, i).im);
    if (isfinite(size)) largest = fmax(largest, size);
  }
  double margin = largest * fmax(4 * epsilon, fmin(pow(epsilon, 0.6), 1e-4));
  for (int64_t i = 0; i < expected->numel; i++) {
    wk_complex a = element_of(expected, i), b = element_of(actual, i);
    if (memcmp(address_of(expected, i), address_of(actual, i), (size_t)wk_element_size(actual)) == 0) continue;
    if (epsilon > 0 && near(a.re, b.re, margin) && near(a.im, b.im, margin)) continue;
    return wk_fail(
        WK_RUNTIME_ERROR, "Element %" PRId64 " from %s is (%.17g, %.17g) on the cpu but (%.17g, %.17g) on CUDA", i + 1,
        launch->kernel ? launch->kernel->name : wk_text("routine %d", launch->routine), a.re, a.im, b.re, b.im);
  }
  return true;
}

static bool compare(const wk_launch *launch, wk_tensor *const *operands, wk_device device) {
  wk_tensor *twins[MOST_OPERANDS];
  int outputs = launch->outputs.count;
  if (!make_twins(twins, operands, outputs + launch->inputs.count, launch->routine == WK_MAP_ELEMENTS)) return false;
  wk_launch twin = *launch;
  twin.outputs.at = twins;
  twin.inputs.at = twins + outputs;
  bool on_gpu = wk_cuda_backend.run(&twin, gpu) && wk_cuda_backend.synchronize(gpu);
  wk_error gpu_error = *wk_last_error();
  bool on_cpu = wk_cpu_backend.run(launch, device);
  compared++;
  if (on_cpu && !on_gpu) *wk_last_error() = gpu_error;
  if (!on_cpu && on_gpu) return wk_fail(WK_RUNTIME_ERROR, "CUDA let pass what the cpu refused");
  for (int i = 0; on_cpu && on_gpu && i < outputs; i++) {
    if (twins[i] == WK_NONE) continue;
    wk_tensor *actual = same_view_of(copy_to(device, twins[i]->storage), twins[i]);
    if (!actual || !agree(launch, launch->outputs.at[i], actual)) return false;
  }
  return on_cpu && on_gpu;
}

static bool run_on_both(const wk_launch *launch, wk_device device) {
  wk_tensor *operands[MOST_OPERANDS] = {0};
  bool partly_sorted = launch->routine == WK_SORT && launch->ints.count > 1 && launch->ints.at[1] > 0;
  /* Libraries differ in the signs of vectors, and in what they leave in a matrix that they used up. Past a matrix's
     rank, rounding alone decides its reflectors. */
  bool is_open_ended = (launch->routine >= WK_CHOLESKY && launch->routine <= WK_SVD) ||
                       (launch->kernel && strcmp(launch->kernel->name, "small_qr") == 0);
  bool comparable = !partly_sorted && !is_open_ended && !takes_columns_side_by_side(launch->kernel) &&
                    wk_cuda_backend.supports(launch->routine, (int)launch->dtype);
  for (int i = 0; comparable && i < launch->outputs.count + launch->inputs.count; i++) {
    operands[i] = i < launch->outputs.count ? launch->outputs.at[i] : launch->inputs.at[i - launch->outputs.count];
    comparable = operands[i] == WK_NONE || operands[i]->storage->bytes <= LARGEST_STORAGE;
  }
  if (!comparable || !is_due(launch)) return wk_cpu_backend.run(launch, device);
  wk_scope scope = wk_scope_open();
  bool agreed = compare(launch, operands, device);
  wk_scope_close(scope, NULL);
  return agreed;
}

/* The linker's --wrap sends the binding's call of wk_start here. */
// NOLINTBEGIN(bugprone-reserved-identifier)
bool __real_wk_start(void);

bool __wrap_wk_start(void) {
  static wk_backend both;
  if (!__real_wk_start()) return false;
  both = wk_cpu_backend;
  both.run = run_on_both;
  wk_backends[WK_CPU] = &both;
  if (getenv("WICK_MIRROR_REPORT")) atexit(report);
  unsetenv("WICK_MIRROR_REPORT");
  return true;
}
// NOLINTEND(bugprone-reserved-identifier)
