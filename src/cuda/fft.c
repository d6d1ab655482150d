/* Fourier transforms through cuFFT, of packed rows. */
#include "cuda/cublas.h"

enum { KEPT_PLANS = 32 };

typedef struct problem {
  int64_t n, rows;
  wk_dtype in, out;
} problem;

typedef struct plan {
  problem problem; /* n is 0 in a free place */
  int handle;
  size_t workspace_bytes;
} plan;

/* Planning takes milliseconds. A device's plans are used under its lock, and the oldest makes way for a new one. */
static struct shelf {
  plan plans[KEPT_PLANS];
  int oldest;
} shelves[WK_MAX_DEVICES];

static bool check(int status) { return wk_cuda_check(WK_CUFFT, status, "take a Fourier transform"); }

static const plan *plan_for(const wk_gpu *gpu, problem p) {
  struct shelf *shelf = &shelves[gpu->device.index];
  for (const plan *kept = shelf->plans; kept < shelf->plans + KEPT_PLANS; kept++)
    if (kept->problem.n == p.n && kept->problem.rows == p.rows && kept->problem.in == p.in &&
        kept->problem.out == p.out)
      return kept;
  plan made = {.problem = p};
  long long n = p.n;
  if (!check(wk_nv.cufftCreate(&made.handle))) return NULL;
  if (!check(wk_nv.cufftSetAutoAllocation(made.handle, false)) ||
      !check(wk_nv.cufftXtMakePlanMany(made.handle, 1, &n, NULL, 1, 1, wk_cuda_data_types[p.in], NULL, 1, 1,
                                       wk_cuda_data_types[p.out], p.rows, &made.workspace_bytes,
                                       wk_cuda_data_types[wk_complex_dtype(p.in)]))) {
    wk_nv.cufftDestroy(made.handle);
    return NULL;
  }
  plan *place = &shelf->plans[shelf->oldest];
  shelf->oldest = (shelf->oldest + 1) % KEPT_PLANS;
  if (place->problem.n) wk_nv.cufftDestroy(place->handle);
  *place = made;
  return place;
}

/* [outer, n, inner], with each row packed. */
static wk_tensor *new_by_rows(const wk_tensor *like) {
  const int64_t *sizes = like->sizes;
  return wk_tensor_new_strided(wk_shape(like), WK_INTS(sizes[1] * sizes[2], 1, sizes[1]), like->dtype, like->device);
}

/* cuFFT leaves the result undefined unless the terms that mirror themselves are real. */
static bool clear_imaginary_ends(wk_gpu *gpu, const wk_tensor *spectra, int64_t n) {
  int64_t terms = spectra->sizes[1];
  wk_tensor *ends = wk_tensor_over(spectra->storage, wk_real_dtype(spectra->dtype),
                                   WK_INTS(spectra->numel / terms, 2 - n % 2), WK_INTS(2 * terms, n), 1);
  return wk_cuda_assign(gpu, ends, wk_number(0));
}

bool wk_cuda_fft(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *in = launch->inputs.at[0], *out = launch->outputs.at[0];
  bool to_real = !wk_is_complex(out->dtype), has_rows = out->sizes[2] == 1;
  problem p = {(to_real ? out : in)->sizes[1], in->sizes[0] * in->sizes[2], in->dtype, out->dtype};
  /* Real input must be aligned as complex is, and the input of a real result is overwritten. */
  if (!has_rows || !in->contiguous || to_real || !wk_cuda_is_aligned(in, 2))
    in = wk_cuda_assign(gpu, new_by_rows(in), in);
  wk_tensor *result = has_rows ? out : new_by_rows(out);
  if (!in || !result || !wk_cuda_open(WK_CUFFT) || (to_real && !clear_imaginary_ends(gpu, in, p.n))) return false;

  /* Allocating may collect garbage, so it is done outside the lock. */
  pthread_mutex_lock(&gpu->lock);
  const plan *chosen = plan_for(gpu, p);
  size_t bytes = chosen ? chosen->workspace_bytes : 0;
  pthread_mutex_unlock(&gpu->lock);
  void *workspace = chosen ? wk_cuda_workspace(gpu, (int64_t)bytes + 1) : NULL;
  if (!workspace) return false;
  pthread_mutex_lock(&gpu->lock);
  chosen = plan_for(gpu, p);
  bool queued = chosen && check(wk_nv.cufftSetStream(chosen->handle, wk_gpu_stream_handle(gpu))) &&
                check(wk_nv.cufftSetWorkArea(chosen->handle, workspace)) &&
                check(wk_nv.cufftXtExec(chosen->handle, wk_data(in), wk_data(result), launch->ints.at[0] ? 1 : -1));
  pthread_mutex_unlock(&gpu->lock);
  return queued && (has_rows || wk_cuda_assign(gpu, out, result));
}
