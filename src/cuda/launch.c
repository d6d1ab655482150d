/* Finds a variant's loaded kernel, and launches it. */
#include <string.h>

#include "cuda/program.h"

_Static_assert(sizeof(wk_cuda_variant) == 2 * sizeof(uint64_t), "a variant is compared and hashed as two words");

enum { BUCKET_BITS = 10 };

typedef struct loaded {
  wk_cuda_variant variant;
  const wk_gpu *gpu;
  void *function;
  const struct loaded *next;
} loaded;

/* Kernels are only ever added, at the front, so finding one takes no lock. */
typedef _Atomic(const loaded *) bucket;
static bucket buckets[1 << BUCKET_BITS];

static bucket *bucket_of(const wk_cuda_variant *variant) {
  const uint64_t golden = 0x9E3779B97F4A7C15;
  uint64_t words[2];
  memcpy(words, variant, sizeof words);
  return &buckets[(words[0] * golden + words[1]) * golden >> (64 - BUCKET_BITS)];
}

static void *find(const wk_gpu *gpu, const wk_cuda_variant *variant) {
  for (const loaded *entry = *bucket_of(variant); entry; entry = entry->next)
    if (entry->gpu == gpu && memcmp(&entry->variant, variant, sizeof *variant) == 0) return entry->function;
  return NULL;
}

/* What the cache holds may be whole and still not suit this driver, so it gets a second try from the source. */
static void *load(const wk_gpu *gpu, const wk_cuda_variant *variant) {
  const char *source = wk_cuda_source(variant, 1), *name = wk_cuda_entry_name(variant, 0);
  if (!source || !name) return NULL;
  void *module = NULL, *function = NULL;
  int status = -1;
  for (int attempt = 0; status && attempt < 2; attempt++) {
    const void *image = wk_cuda_compile(source, gpu->properties.major * 10 + gpu->properties.minor, attempt > 0);
    if (!image) return NULL;
    status = wk_nv.cuModuleLoadData(&module, image);
  }
  if (!status) status = wk_nv.cuModuleGetFunction(&function, module, name);
  return wk_cuda_check(WK_DRIVER, status, "load a kernel") ? function : NULL;
}

static void *add(const wk_gpu *gpu, const wk_cuda_variant *variant) {
  loaded *entry = wk_malloc(sizeof *entry);
  void *function = entry ? load(gpu, variant) : NULL;
  if (!function) {
    wk_free(entry);
    return NULL;
  }
  *entry = (loaded){*variant, gpu, function, *bucket_of(variant)};
  *bucket_of(variant) = entry;
  return function;
}

static void *find_or_add(const wk_gpu *gpu, const wk_cuda_variant *variant) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  void *function = find(gpu, variant);
  if (!function) function = add(gpu, variant);
  pthread_mutex_unlock(&lock);
  return function;
}

bool wk_cuda_launch(wk_gpu *gpu, const wk_cuda_variant *variant, wk_cuda_grid grid, const void *arguments) {
  if (grid.blocks_x > INT32_MAX)
    return wk_fail(WK_VALUE_ERROR, "The work is too large for one CUDA launch" WK_HINT "split the tensor");
  void *function = find(gpu, variant);
  if (!function) function = find_or_add(gpu, variant);
  if (!function) return false;
  void *parameters[] = {(void *)arguments};
  int status =
      wk_nv.cuLaunchKernel(function, (unsigned)grid.blocks_x, (unsigned)grid.blocks_y, 1, (unsigned)grid.threads_x,
                           (unsigned)grid.threads_y, 1, 0, wk_gpu_stream_handle(gpu), parameters, NULL);
  return wk_cuda_check(WK_DRIVER, status, "launch a kernel");
}
