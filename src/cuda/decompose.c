/* Matrix decompositions through cuSOLVER, a matrix at a time. */
#include "core/batch.h"
#include "cuda/cublas.h"

/* Made on first use, and used under the device's lock. */
static struct solver { void *handle, *options; } solvers[WK_MAX_DEVICES];

typedef struct job {
  const wk_launch *launch;
  struct solver *solver;
  int64_t matrices;
  wk_tensor *info, *wide_pivots;
  void *on_device, *on_host; /* NULL until their sizes are known */
  size_t device_bytes, host_bytes;
} job;

/* Gives cuSOLVER's status. With no workspace yet, it asks how much is needed. */
static int decompose(job *j, int64_t matrix) {
  wk_tensor *const *out = j->launch->outputs.at;
  void *at[4] = {0};
  for (int i = 0; i < j->launch->outputs.count && i < 4; i++) at[i] = wk_part(out[i], j->matrices, matrix);
  int64_t m = wk_size(out[0], -2), n = wk_size(out[0], -1);
  int type = wk_cuda_data_types[j->launch->dtype], real = wk_cuda_data_types[wk_real_dtype(j->launch->dtype)];

#define SIZE(name, ...)                                                                                                \
  wk_nv.name##_bufferSize(j->solver->handle, j->solver->options, __VA_ARGS__, type, &j->device_bytes, &j->host_bytes)
#define RUN(name, ...)                                                                                                 \
  wk_nv.name(j->solver->handle, j->solver->options, __VA_ARGS__, type, j->on_device, j->device_bytes, j->on_host,      \
             j->host_bytes, wk_part(j->info, j->matrices, matrix))
#define EITHER(...) (j->on_device ? RUN(__VA_ARGS__) : SIZE(__VA_ARGS__))
  switch (j->launch->routine) {
    case WK_LU:
      return j->on_device ? RUN(cusolverDnXgetrf, m, n, type, at[0], m, wk_part(j->wide_pivots, j->matrices, matrix))
                          : SIZE(cusolverDnXgetrf, m, n, type, at[0], m);
    case WK_CHOLESKY: return EITHER(cusolverDnXpotrf, CUBLAS_FILL_MODE_LOWER, n, type, at[0], n);
    case WK_QR: return EITHER(cusolverDnXgeqrf, m, n, type, at[0], m, type, at[1]);
    case WK_EIGH: {
      int mode = j->launch->ints.at[0] ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
      return EITHER(cusolverDnXsyevd, mode, CUBLAS_FILL_MODE_LOWER, n, type, at[0], n, real, at[1]);
    }
    case WK_EIG: {
      int mode = at[2] ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
      return EITHER(cusolverDnXgeev, CUSOLVER_EIG_MODE_NOVECTOR, mode, n, type, at[0], n, type, at[1], type, NULL, n,
                    type, at[2], n);
    }
    default: {
      signed char mode = (signed char)(!at[2] ? 'N' : wk_size(out[2], -1) == n ? 'S' : 'A');
      return EITHER(cusolverDnXgesvd, mode, mode, m, n, type, at[0], m, real, at[1], type, at[2], m, type, at[3], n);
    }
  }
}

static bool check(int status) { return wk_cuda_check(WK_CUSOLVER, status, "decompose a matrix"); }

/* cuSOLVER does not promise to be done with the host's workspace when it returns. */
static bool finish_with_host_memory(const wk_gpu *gpu, const job *j) {
  return !j->host_bytes ||
         wk_cuda_check(WK_DRIVER, wk_nv.cuStreamSynchronize(wk_gpu_stream_handle(gpu)), "decompose a matrix");
}

static bool decompose_all(wk_gpu *gpu, job *j) {
  struct solver *solver = j->solver;
  if ((!solver->handle && !check(wk_nv.cusolverDnCreate(&solver->handle))) ||
      (!solver->options && !check(wk_nv.cusolverDnCreateParams(&solver->options))) ||
      !check(wk_nv.cusolverDnSetStream(solver->handle, wk_gpu_stream_handle(gpu))))
    return false;
  if (!j->on_device) return check(decompose(j, 0));
  for (int64_t matrix = 0; matrix < j->matrices; matrix++)
    if (!check(decompose(j, matrix)) || !finish_with_host_memory(gpu, j)) return false;
  return true;
}

static bool under_lock(wk_gpu *gpu, job *j) {
  pthread_mutex_lock(&gpu->lock);
  bool done = decompose_all(gpu, j);
  pthread_mutex_unlock(&gpu->lock);
  return done;
}

bool wk_cuda_decompose(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *const *out = launch->outputs.at;
  job j = {launch, &solvers[gpu->device.index],
           .matrices = out[0]->numel / (wk_size(out[0], -2) * wk_size(out[0], -1))};
  j.info = launch->routine == WK_QR ? wk_tensor_new(WK_INTS(j.matrices), WK_INT32, gpu->device)
                                    : out[launch->outputs.count - 1];
  j.wide_pivots = launch->routine == WK_LU ? wk_tensor_new(wk_shape(out[1]), WK_INT64, gpu->device) : WK_NONE;
  if (!j.info || !j.wide_pivots || !wk_cuda_open(WK_CUSOLVER) || !under_lock(gpu, &j)) return false;
  j.on_device = wk_cuda_workspace(gpu, (int64_t)j.device_bytes + 1);
  j.on_host = wk_scratch(j.host_bytes + 1, 1);
  return j.on_device && j.on_host && under_lock(gpu, &j) &&
         (j.wide_pivots == WK_NONE || wk_cuda_assign(gpu, out[1], j.wide_pivots));
}
