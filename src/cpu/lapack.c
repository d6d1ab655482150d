/* OpenBLAS runs with no threads of its own, and wick's pool shares out the matrices of a batch. */
#include "cpu/lapack.h"

#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "core/batch.h"
#include "core/os.h"
#include "core/routines.h"
#include "cpu/pool.h"

enum { ROUTINES = WK_SVD - WK_LU + 1, DTYPES = WK_COMPLEX128 - WK_FLOAT32 + 1, MOST_ARGUMENTS = 16, ALIGNMENT = 64 };

static const char *const names[ROUTINES][DTYPES] = {
    {"sgetrf_", "dgetrf_", "cgetrf_", "zgetrf_"}, {"spotrf_", "dpotrf_", "cpotrf_", "zpotrf_"},
    {"sgeqrf_", "dgeqrf_", "cgeqrf_", "zgeqrf_"}, {"sorgqr_", "dorgqr_", "cungqr_", "zungqr_"},
    {"ssyevd_", "dsyevd_", "cheevd_", "zheevd_"}, {"sgeev_", "dgeev_", "cgeev_", "zgeev_"},
    {"sgesdd_", "dgesdd_", "cgesdd_", "zgesdd_"}};

/* Fortran takes every argument by address, followed by the length of each string, and ignores any beyond those. */
typedef void fortran(void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *, void *,
                     void *, void *, void *, void *);
#define CALL(function, ...) call_fortran(function, (void *[MOST_ARGUMENTS]){__VA_ARGS__})
#define ONE_LETTER ((void *)1)

static void call_fortran(fortran *function, void *const *a) {
  function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}

static fortran *functions[ROUTINES][DTYPES];
static char problem[256]; /* empty if the library is open */

#ifdef WK_SLIM
enum { IS_SLIM = true };
#else
enum { IS_SLIM = false };
#endif

static const char *load(void) {
  if (IS_SLIM) return "this build leaves out (it was made with SLIM=1)";
  void *library = wk_os_open_library_unthreaded("libopenblas.so.0");
  if (!library) return wk_text("is missing (%s)", wk_os_library_error());
  for (int routine = 0; routine < ROUTINES; routine++)
    for (int dtype = 0; dtype < DTYPES; dtype++) {
      functions[routine][dtype] = (fortran *)wk_os_library_symbol(library, names[routine][dtype]);
      if (!functions[routine][dtype]) return wk_text("was built without LAPACK (it has no %s)", names[routine][dtype]);
    }
  return "";
}

static void open_library(void) { snprintf(problem, sizeof problem, "%s", load()); }

bool wk_lapack_is_present(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, open_library);
  return !problem[0];
}

/* LAPACK's work, rwork and iwork. With a count of -1 a routine only says, in `work`, how much it wants. */
typedef struct workspace {
  void *work, *reals, *integers;
  int work_count, real_count, integer_count;
} workspace;

typedef struct job {
  const wk_launch *launch;
  fortran *function;
  int m, n;
  bool is_complex;
  int64_t matrices;
  workspace sizes;
  char *memory; /* a share for each worker */
  int64_t share, reals_at, integers_at;
} job;

/* Gives LAPACK's info. */
static int decompose(const job *j, int64_t matrix, workspace w) {
  wk_tensor *const *out = j->launch->outputs.at;
  void *at[4] = {0};
  for (int i = 0; i < j->launch->outputs.count && i < 4; i++) at[i] = wk_part(out[i], j->matrices, matrix);
  int m = j->m, n = j->n, info = 0;
  fortran *f = j->function;
  switch (j->launch->routine) {
    case WK_LU: CALL(f, &m, &n, at[0], &m, at[1], &info); break;
    case WK_CHOLESKY: CALL(f, "L", &n, at[0], &n, &info, ONE_LETTER); break;
    case WK_QR: CALL(f, &m, &n, at[0], &m, at[1], w.work, &w.work_count, &info); break;
    case WK_HOUSEHOLDER_PRODUCT: {
      const wk_tensor *tau = j->launch->inputs.at[0];
      int k = (int)wk_size(tau, -1);
      CALL(f, &m, &n, &k, at[0], &m, wk_part(tau, j->matrices, matrix), w.work, &w.work_count, &info);
      break;
    }
    case WK_EIGH: {
      char *vectors = j->launch->ints.at[0] ? "V" : "N";
      if (j->is_complex)
        CALL(f, vectors, "L", &n, at[0], &n, at[1], w.work, &w.work_count, w.reals, &w.real_count, w.integers,
             &w.integer_count, &info, ONE_LETTER, ONE_LETTER);
      else
        CALL(f, vectors, "L", &n, at[0], &n, at[1], w.work, &w.work_count, w.integers, &w.integer_count, &info,
             ONE_LETTER, ONE_LETTER);
      break;
    }
    case WK_EIG: {
      char *vectors = at[2] ? "V" : "N";
      if (j->is_complex)
        CALL(f, "N", vectors, &n, at[0], &n, at[1], NULL, &n, at[2], &n, w.work, &w.work_count, w.reals, &info,
             ONE_LETTER, ONE_LETTER);
      else
        CALL(f, "N", vectors, &n, at[0], &n, at[1], (char *)at[1] + (int64_t)n * wk_element_size(out[1]), NULL, &n,
             at[2], &n, w.work, &w.work_count, &info, ONE_LETTER, ONE_LETTER);
      break;
    }
    default: {
      char *vectors = !at[2] ? "N" : wk_size(out[2], -1) == n ? "S" : "A";
      if (j->is_complex)
        CALL(f, vectors, &m, &n, at[0], &m, at[1], at[2], &m, at[3], &n, w.work, &w.work_count, w.reals, w.integers,
             &info, ONE_LETTER);
      else
        CALL(f, vectors, &m, &n, at[0], &m, at[1], at[2], &m, at[3], &n, w.work, &w.work_count, w.integers, &info,
             ONE_LETTER);
    }
  }
  return info;
}

/* The routines that iterate may print, or never end, on anything else. */
static bool is_finite(const job *j, int64_t matrix) {
  const void *a = wk_part(j->launch->outputs.at[0], j->matrices, matrix);
  int64_t parts = j->is_complex ? 2 : 1;
  bool is_single = wk_real_dtype(j->launch->dtype) == WK_FLOAT32, finite = true;
  for (int64_t column = 0; column < j->n; column++) {
    int64_t top = j->launch->routine == WK_EIGH ? column : 0;
    for (int64_t i = (column * j->m + top) * parts; i < (column + 1) * j->m * parts; i++)
      finite &= isfinite(is_single ? ((const float *)a)[i] : ((const double *)a)[i]) != 0;
  }
  return finite;
}

static void decompose_range(void *context, int64_t first, int64_t end, int worker) {
  const job *j = context;
  wk_tensors outputs = j->launch->outputs;
  const wk_tensor *last = outputs.at[outputs.count - 1];
  workspace w = j->sizes;
  if (j->memory) {
    char *share = j->memory + j->share * (j->matrices > 1 ? worker : 0);
    w.work = share;
    w.reals = share + j->reals_at;
    w.integers = share + j->integers_at;
  }
  for (int64_t matrix = first; matrix < end; matrix++) {
    int info = j->launch->routine < WK_EIGH || is_finite(j, matrix) ? decompose(j, matrix, w) : -1;
    if (last->dtype == WK_INT32) *(int32_t *)wk_part(last, j->matrices, matrix) = info;
  }
}

static int64_t aligned(int64_t bytes) { return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

static bool reserve_workspace(job *j) {
  union {
    float single;
    double wide[2];
  } wanted = {0}, unused_reals;
  int unused_integers;
  decompose(j, 0, (workspace){&wanted, &unused_reals, &unused_integers, -1, -1, -1});
  wk_dtype dtype = j->launch->dtype, real = wk_real_dtype(dtype);
  /* A count that comes as a float may have been rounded down. */
  int64_t work = (int64_t)((real == WK_FLOAT32 ? wanted.single : wanted.wide[0]) * (1 + 1e-6)) + 1;
  /* These bound what each routine documents. */
  int64_t m = j->m, n = j->n, reals = 0, integers = j->launch->routine >= WK_EIGH ? 8 * n + 3 : 0;
  /* geqrf needs n. It asks for a block of rows, even of a matrix with fewer, and that count can overflow. */
  if (j->launch->routine == WK_QR && (work < n || work > m * n)) work = m * n;
  if (j->is_complex && j->launch->routine >= WK_EIGH)
    reals = j->launch->routine == WK_EIG    ? 2 * n
            : j->launch->routine == WK_EIGH ? 2 * n * n + 5 * n + 1
                                            : (2 * m + 3 * n + 7) * n;
  j->sizes = (workspace){.work_count = (int)work, .real_count = (int)reals, .integer_count = (int)integers};
  j->reals_at = aligned(work * wk_dtypes[dtype].size);
  j->integers_at = j->reals_at + aligned(reals * wk_dtypes[real].size);
  j->share = j->integers_at + aligned(integers * (int64_t)sizeof(int));
  const wk_storage *storage = wk_storage_new(WK_CPU_DEVICE, j->share * (j->matrices > 1 ? wk_thread_count() : 1));
  j->memory = storage ? storage->data : NULL;
  return storage;
}

/* OpenBLAS maps a buffer for each thread that is inside it, and where it cannot, it tries for ever. */
static bool has_room_for_buffers(int64_t count) {
  enum { BUFFER_BYTES = 130 << 20 };
  if (count <= 0) return true;
  void *buffer = wk_os_map(BUFFER_BYTES);
  bool has_room = buffer && has_room_for_buffers(count - 1);
  if (buffer) wk_os_unmap(buffer, BUFFER_BYTES);
  return has_room;
}

/* It keeps its buffers, and getrf always takes one. */
static bool secure_first_buffer(void) {
  static atomic_bool secured;
  if (secured) return true;
  if (!has_room_for_buffers(1))
    return wk_fail(WK_OUT_OF_MEMORY_ERROR, "OpenBLAS needs 130 MB of address space, and less is left" WK_HINT
                                           "raise the limit that ulimit -v shows");
  float matrix = 1;
  int one = 1, pivot, info;
  CALL(functions[0][0], &one, &one, &matrix, &one, &pivot, &info);
  secured = true;
  return true;
}

bool wk_cpu_decompose(const wk_launch *launch) {
  if (!wk_lapack_is_present())
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR,
                   "This needs OpenBLAS, which %s" WK_HINT "install the package libopenblas0 (or openblas)%s", problem,
                   IS_SLIM ? ", and build wick without SLIM=1" : "");
  const wk_tensor *a = launch->outputs.at[0];
  int64_t m = wk_size(a, -2), n = wk_size(a, -1);
  /* Its counts have 32 bits, and its workspace may be several times the matrix. */
  if (m * n > INT_MAX / (launch->routine >= WK_EIGH ? 8 : 1))
    return wk_fail(WK_VALUE_ERROR, "A matrix of %" PRId64 " by %" PRId64 " is too large for LAPACK", m, n);
  job j = {launch,
           functions[launch->routine - WK_LU][launch->dtype - WK_FLOAT32],
           (int)m,
           (int)n,
           wk_is_complex(launch->dtype),
           .matrices = a->numel / (m * n)};
  if (!secure_first_buffer() || (launch->routine >= WK_QR && !reserve_workspace(&j))) return false;
  int64_t grain = WK_GRAIN / (m * n * 64) + 1, shares = j.matrices / grain;
  bool can_share = has_room_for_buffers((shares < wk_thread_count() ? shares : wk_thread_count()) - 1);
  wk_parallel(j.matrices, can_share ? grain : INT64_MAX, decompose_range, &j);
  return true;
}
