/* What the routines share. */
#include "cuda/routines.h"

#include <string.h>

void *wk_cuda_workspace(const wk_gpu *gpu, int64_t bytes) {
  wk_storage *storage = wk_storage_new(gpu->device, bytes);
  return storage ? storage->data : NULL;
}

/* Only counts below 2^31 are divided this way, so for a larger size the quotient is 0. */
static void prepare_division(wk_cuda_dim *dim) {
  uint64_t size = (uint64_t)wk_cuda_least(dim->size, (int64_t)1 << 31);
  dim->shift = (uint32_t)__builtin_ctzll((uint64_t)wk_cuda_power_above((int64_t)size, (int64_t)1 << 31));
  dim->multiplier = (uint32_t)(((((uint64_t)1 << dim->shift) - size) << 32) / size + 1);
}

void wk_cuda_walk_of(wk_cuda_walk *walk, const wk_loop *loop, int operands, int width) {
  walk->count = 1;
  walk->ndim = loop->ndim;
  for (int d = 0; d < loop->ndim; d++) {
    int step = d == 0 ? width : 1;
    wk_cuda_dim *dim = &walk->dims[d];
    *dim = (wk_cuda_dim){.size = loop->sizes[d] / step};
    for (int i = 0; i < operands; i++) dim->strides[i] = loop->strides[i][d] * step;
    prepare_division(dim);
    walk->count *= dim->size;
  }
}

bool wk_cuda_has_packs(const wk_loop *loop, int which, const wk_tensor *tensor, int width) {
  int64_t strides = 0;
  for (int d = 1; d < loop->ndim; d++) strides |= loop->strides[which][d];
  return loop->strides[which][0] == 1 && (strides & (width - 1)) == 0 && wk_cuda_is_aligned(tensor, width);
}

/* Problems that fall in one slot replace each other. */
enum { SLOTS = 1024 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
  size_t problem_bytes;
  char problem[WK_CUDA_PROBLEM_BYTES], choice[WK_CUDA_CHOICE_BYTES];
} slots[SLOTS];

static struct slot *slot_of(const void *problem, size_t bytes) {
  return &slots[(wk_cuda_hash(WK_CUDA_HASH_START, problem, bytes) >> 32) % SLOTS];
}

bool wk_cuda_recall(const void *problem, size_t problem_bytes, void *choice, size_t choice_bytes) {
  const struct slot *slot = slot_of(problem, problem_bytes);
  pthread_mutex_lock(&lock);
  bool known = slot->problem_bytes == problem_bytes && memcmp(slot->problem, problem, problem_bytes) == 0;
  if (known) memcpy(choice, slot->choice, choice_bytes);
  pthread_mutex_unlock(&lock);
  return known;
}

void wk_cuda_remember(const void *problem, size_t problem_bytes, const void *choice, size_t choice_bytes) {
  struct slot *slot = slot_of(problem, problem_bytes);
  pthread_mutex_lock(&lock);
  slot->problem_bytes = problem_bytes;
  memcpy(slot->problem, problem, problem_bytes);
  memcpy(slot->choice, choice, choice_bytes);
  pthread_mutex_unlock(&lock);
}
