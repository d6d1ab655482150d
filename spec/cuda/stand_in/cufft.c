/* cuFFT's transforms of packed rows, from their definition. It takes the liberties that cuFFT's documentation allows:
   a real result spoils its input, and is wrong unless that was truly half of a Hermitian spectrum. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { BAD_PLAN = 1, BAD_VALUE = 4, MOST_PLANS = 128, WORKSPACE_BYTES = 512 };

typedef struct transform {
  bool exists, allocates, from_real, to_real;
  int device, direction;
  real_type type;
  int64_t n, rows;
  void *stream, *workspace, *in, *out;
} transform;

static transform plans[MOST_PLANS];

static bool is_usable(int plan) { return plans[plan].exists && plans[plan].device == current_device(); }
static bool is_real(int type) { return type == CUDA_R_32F || type == CUDA_R_64F; }
/* In real numbers. */
static int64_t row_size(const transform *t, bool real, bool halved) {
  return real ? t->n : 2 * (halved ? t->n / 2 + 1 : t->n);
}

int cufftCreate(int *plan) {
  LOCKED;
  for (*plan = 0; *plan < MOST_PLANS; ++*plan) {
    if (plans[*plan].exists) continue;
    plans[*plan] = (transform){true, true, .device = current_device()};
    return 0;
  }
  return CUFFT_ALLOC_FAILED;
}

int cufftDestroy(int plan) {
  if (!is_usable(plan)) return BAD_PLAN;
  plans[plan].exists = false;
  return 0;
}

int cufftSetAutoAllocation(int plan, int allocates) {
  plans[plan].allocates = allocates;
  return is_usable(plan) ? 0 : BAD_PLAN;
}

int cufftSetStream(int plan, void *stream) {
  plans[plan].stream = stream;
  return is_usable(plan) ? 0 : BAD_PLAN;
}

int cufftSetWorkArea(int plan, void *workspace) {
  plans[plan].workspace = workspace;
  return is_usable(plan) ? 0 : BAD_PLAN;
}

/* With no sizes for the arrays, the strides and distances are ignored. */
int cufftXtMakePlanMany(int plan, int rank, long long *sizes, long long *in_sizes, long long in_stride,
                        long long in_distance, int in_type, long long *out_sizes, long long out_stride,
                        long long out_distance, int out_type, long long batch, size_t *workspace_bytes,
                        int compute_type) {
  (void)in_stride, (void)in_distance, (void)out_stride, (void)out_distance;
  if (!is_usable(plan) || rank != 1 || in_sizes || out_sizes || is_real(compute_type) || batch < 1) return BAD_VALUE;
  transform *t = &plans[plan];
  t->from_real = is_real(in_type);
  t->to_real = is_real(out_type);
  t->type = compute_type == CUDA_C_32F ? SINGLE : DOUBLE;
  t->n = *sizes;
  t->rows = batch;
  *workspace_bytes = WORKSPACE_BYTES;
  return 0;
}

static double complex term(const transform *t, int64_t row, int64_t j) {
  int64_t start = row * row_size(t, t->from_real, t->to_real);
  if (t->from_real) return get_real(t->in, t->type, start + j);
  bool mirrored = t->to_real && j > t->n / 2;
  int64_t at = start + 2 * (mirrored ? t->n - j : j);
  return CMPLX(get_real(t->in, t->type, at), (mirrored ? -1 : 1) * get_real(t->in, t->type, at + 1));
}

static int run(void *payload) {
  const transform *t = payload;
  int64_t size = row_size(t, t->to_real, t->from_real), parts = t->to_real ? 1 : 2;
  for (int64_t row = 0; row < t->rows; row++)
    for (int64_t k = 0; k < size / parts; k++) {
      double complex sum = 0;
      for (int64_t j = 0; j < t->n; j++)
        sum += term(t, row, j) * cexp(t->direction * 2 * acos(-1) * I * (double)(j * k % t->n) / (double)t->n);
      set_real(t->out, t->type, row * size + k * parts, creal(sum) + (t->to_real ? cimag(sum) : 0));
      if (!t->to_real) set_real(t->out, t->type, row * size + k * parts + 1, cimag(sum));
    }
  if (t->to_real) memset(t->in, 0xFF, (size_t)(t->rows * row_size(t, false, true)) * size_of(t->type));
  return 0;
}

static bool holds(const transform *t, const void *array, int64_t size) {
  return (uintptr_t)array % (2 * size_of(t->type)) == 0 &&
         device_owns(t->device, array, (size_t)(t->rows * size) * size_of(t->type));
}

int cufftXtExec(int plan, void *in, void *out, int direction) {
  if (!is_usable(plan)) return BAD_PLAN;
  transform t = plans[plan];
  t.in = in;
  t.out = out;
  t.direction = t.from_real ? -1 : t.to_real ? 1 : direction;
  bool sound = holds(&t, in, row_size(&t, t.from_real, t.to_real)) &&
               holds(&t, out, row_size(&t, t.to_real, t.from_real)) &&
               (t.allocates || device_owns(t.device, t.workspace, WORKSPACE_BYTES));
  return sound && enqueue(t.stream, run, &t, sizeof t) == 0 ? 0 : BAD_VALUE;
}
