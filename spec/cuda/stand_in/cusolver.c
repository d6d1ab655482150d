/* cuSOLVER's dense decompositions, queued like any other work and answered by LAPACKE. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "stand_in.h"

enum { BAD_VALUE = 3, DEVICE_BYTES = 1024, HOST_BYTES = 64, BY_COLUMNS = 102 };
typedef enum method { GETRF, POTRF, GEQRF, SYEVD, GEEV, GESVD } method;

typedef struct problem {
  method method;
  int type, m, n;
  char mode;
  void *a, *values, *u, *vh;
  int *info;
  const void *on_host;
  char left_on_host[HOST_BYTES]; /* what must still be there when the work runs */
} problem;

static void *streams[DEVICES];

static bool is_current(void *handle) { return current_device() >= 0 && handle == (void *)&streams[current_device()]; }
static bool is_complex(int type) { return type == CUDA_C_32F || type == CUDA_C_64F; }
static int real_of(int type) { return type == CUDA_C_32F ? CUDA_R_32F : type == CUDA_C_64F ? CUDA_R_64F : type; }
static size_t bytes_of(int type) { return (size_t)(real_of(type) == CUDA_R_32F ? 4 : 8) * (is_complex(type) ? 2 : 1); }

int cusolverDnCreate(void **handle) {
  if (current_device() < 0) return BAD_VALUE;
  *handle = (void *)&streams[current_device()];
  return 0;
}

int cusolverDnCreateParams(void **options) {
  *options = (void *)streams;
  return 0;
}

int cusolverDnSetStream(void *handle, void *stream) {
  *(void **)handle = stream;
  return is_current(handle) ? 0 : BAD_VALUE;
}

static void *lapacke_function(const problem *p) {
  static const char *const names[] = {"getrf", "potrf", "geqrf", "syevd", "geev", "gesdd"};
  char name[32];
  snprintf(name, sizeof name, "LAPACKE_%c%s", "sdcz"[(real_of(p->type) == CUDA_R_64F) + 2 * is_complex(p->type)],
           p -> method == SYEVD && is_complex(p->type) ? "heevd" : names[p->method]);
  void *library = dlopen("liblapacke.so.3", RTLD_NOW | RTLD_LOCAL);
  return library ? dlsym(library, name) : NULL;
}

#define CALL(parameters, ...) ((int(*) parameters)function)(BY_COLUMNS, __VA_ARGS__)

static int run(void *payload) {
  const problem *p = payload;
  void *function = lapacke_function(p), *a = p->a, *values = p->values;
  int m = p->m, n = p->n, *info = p->info;
  if (!function) return NOT_FOUND;
  if (memcmp(p->on_host, p->left_on_host, HOST_BYTES) != 0) return ILLEGAL_ADDRESS;
  switch (p->method) {
    case GETRF:
    case GEQRF: *info = CALL((int, int, int, void *, int, void *), m, n, a, m, values); break;
    case POTRF: *info = CALL((int, char, int, void *, int), 'L', n, a, n); break;
    case SYEVD: *info = CALL((int, char, char, int, void *, int, void *), p->mode, 'L', n, a, n, values); break;
    case GEEV:
      *info = is_complex(p->type)
                  ? CALL((int, char, char, int, void *, int, void *, void *, int, void *, int), 'N', p->mode, n, a, n,
                         values, NULL, n, p->u, n)
                  : CALL((int, char, char, int, void *, int, void *, void *, void *, int, void *, int), 'N', p->mode, n,
                         a, n, values, (char *)values + n * bytes_of(p->type), NULL, n, p->u, n);
      break;
    case GESVD:
      *info = CALL((int, char, int, int, void *, int, void *, void *, int, void *, int), p->mode, m, n, a, m, values,
                   p->u, m, p->vh, n);
  }
  /* cuSOLVER's pivots are twice as wide. */
  for (int i = (m < n ? m : n) - 1; p->method == GETRF && i >= 0; i--) {
    int pivot = ((int *)values)[i];
    ((int64_t *)values)[i] = pivot;
  }
  return 0;
}

static int measure(void *handle, size_t *device_bytes, size_t *host_bytes) {
  *device_bytes = DEVICE_BYTES;
  *host_bytes = HOST_BYTES;
  return is_current(handle) ? 0 : BAD_VALUE;
}

static int start(problem p, bool sound, void *handle, WK_CUSOLVER_RUNNING) {
  int device = current_device();
  p.info = info;
  sound &= is_current(handle) && compute_type == p.type && device_bytes >= DEVICE_BYTES && host_bytes >= HOST_BYTES &&
           on_host && !is_device_memory(on_host) && device_owns(device, on_device, device_bytes) &&
           device_owns(device, info, sizeof *info) && device_owns(device, p.a, (size_t)p.m * p.n * bytes_of(p.type));
  if (!sound) return BAD_VALUE;
  static _Atomic unsigned char calls;
  memset(p.left_on_host, ++calls, HOST_BYTES);
  p.on_host = memcpy(on_host, p.left_on_host, HOST_BYTES);
  return enqueue(*(void **)handle, run, &p, sizeof p) == 0 ? 0 : BAD_VALUE;
}

/* Each takes only packed matrices. Sizing looks at few of its parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
#define ROUTINE(name, parameters, extra, sound, ...)                                                                   \
  int cusolverDnX##name##_bufferSize(parameters, WK_CUSOLVER_SIZING) {                                                 \
    return measure(handle, device_bytes, host_bytes);                                                                  \
  }                                                                                                                    \
  int cusolverDnX##name(parameters, extra WK_CUSOLVER_RUNNING) {                                                       \
    return start((problem){__VA_ARGS__, .type = type, .n = (int)n, .a = a}, sound, handle, compute_type, on_device,    \
                 device_bytes, on_host, host_bytes, info);                                                             \
  }
#define PIVOTS int64_t *pivots,

ROUTINE(getrf, WK_CUSOLVER_GETRF, PIVOTS, a_rows == m, GETRF, .m = (int)m, .values = pivots)
ROUTINE(potrf, WK_CUSOLVER_POTRF, , a_rows == n && triangle == CUBLAS_FILL_MODE_LOWER, POTRF, .m = (int)n)
ROUTINE(geqrf, WK_CUSOLVER_GEQRF, , a_rows == m && tau_type == type, GEQRF, .m = (int)m, .values = tau)
ROUTINE(syevd, WK_CUSOLVER_SYEVD, , a_rows == n && triangle == CUBLAS_FILL_MODE_LOWER && values_type == real_of(type),
        SYEVD, .m = (int)n, .mode = mode ? 'V' : 'N', .values = values)
ROUTINE(geev, WK_CUSOLVER_GEEV, ,
        a_rows == n && !left_mode && values_type == type && right_type == type && right_rows == n, GEEV, .m = (int)n,
        .mode = right_mode ? 'V' : 'N', .values = values, .u = right)
ROUTINE(gesvd, WK_CUSOLVER_GESVD, ,
        m >= n && a_rows == m && u_mode == vh_mode && values_type == real_of(type) && u_rows == m && vh_rows == n,
        GESVD, .m = (int)m, .mode = (char)u_mode, .values = values, .u = u, .vh = vh)
