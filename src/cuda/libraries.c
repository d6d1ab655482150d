#include "cuda/libraries.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#include "core/error.h"
#include "core/os.h"

wk_nvidia wk_nv;

typedef struct symbol {
  const char *name;
  size_t offset;
} symbol;

#define WK_NV_CONSTANT(name, value)
#define WK_NV_FUNCTION(Result, name, parameters) {#name, offsetof(wk_nvidia, name)},
static const symbol driver_symbols[] = {
#include "cuda/libraries/driver.inc"
    {0}};
static const symbol nvrtc_symbols[] = {
#include "cuda/libraries/nvrtc.inc"
    {0}};
static const symbol cublaslt_symbols[] = {
#include "cuda/libraries/cublaslt.inc"
    {0}};
static const symbol cudnn_symbols[] = {
#include "cuda/libraries/cudnn.inc"
    {0}};
static const symbol cusolver_symbols[] = {
#include "cuda/libraries/cusolver.inc"
    {0}};
static const symbol cufft_symbols[] = {
#include "cuda/libraries/cufft.inc"
    {0}};
static const symbol nccl_symbols[] = {
#include "cuda/libraries/nccl.inc"
    {0}};

enum { OLDEST_CUDA = 12, NEWEST_CUDA = 13 };

#define TOOLKIT_HINT "install the CUDA Toolkit, version 12 or 13, and put its lib64 folder on LD_LIBRARY_PATH"

static const struct library {
  const char *title, *file;
  int version; /* of the file; or, if not positive, what to add to CUDA's */
  const symbol *symbols;
  int out_of_memory; /* its status for that */
  const char *hint;
} libraries[WK_CUDA_LIBRARY_COUNT] = {
    [WK_DRIVER] = {"NVIDIA's driver", "libcuda.so", 1, driver_symbols, CUDA_ERROR_OUT_OF_MEMORY,
                   "install NVIDIA's driver, or choose the device with wick.cuda.is_available()"},
    [WK_NVRTC] = {"NVRTC", "libnvrtc.so", 0, nvrtc_symbols, 0, TOOLKIT_HINT},
    [WK_CUBLASLT] = {"cuBLASLt", "libcublasLt.so", 0, cublaslt_symbols, CUBLAS_STATUS_ALLOC_FAILED, TOOLKIT_HINT},
    [WK_CUSOLVER] = {"cuSOLVER", "libcusolver.so", -1, cusolver_symbols, CUSOLVER_STATUS_ALLOC_FAILED,
                     "install the CUDA Toolkit, version 12.6.2 or later, and put its lib64 folder on LD_LIBRARY_PATH"},
    [WK_CUFFT] = {"cuFFT", "libcufft.so", -1, cufft_symbols, CUFFT_ALLOC_FAILED, TOOLKIT_HINT},
    [WK_CUDNN] = {"cuDNN", "libcudnn.so", 9, cudnn_symbols, CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED,
                  "install cuDNN 9, and put its folder on LD_LIBRARY_PATH"},
    [WK_NCCL] = {"NCCL", "libnccl.so", 2, nccl_symbols, 0, "install NCCL 2, and put its folder on LD_LIBRARY_PATH"},
};

static struct outcome {
  atomic_bool known;
  char problem[256]; /* empty if the library is open */
} outcomes[WK_CUDA_LIBRARY_COUNT];

static const char *status_text(wk_cuda_library library, int status) {
  const char *text = NULL;
  switch (library) {
    case WK_NVRTC: return wk_nv.nvrtcGetErrorString(status);
    case WK_CUBLASLT: return wk_nv.cublasLtGetStatusString(status);
    case WK_CUDNN: return wk_nv.cudnnGetErrorString(status);
    case WK_NCCL: return wk_nv.ncclGetErrorString(status);
    case WK_CUSOLVER:
    case WK_CUFFT: return wk_text("status %d", status);
    default: return wk_nv.cuGetErrorString(status, &text) == 0 ? text : wk_text("error %d", status);
  }
}

/* A driver runs nothing from a Toolkit of a later major version than its own. */
static int newest_usable_cuda(void) {
  int version = 0;
  if (!wk_nv.cuDriverGetVersion || wk_nv.cuDriverGetVersion(&version) != 0) return NEWEST_CUDA;
  return version / 1000 < NEWEST_CUDA ? version / 1000 : NEWEST_CUDA;
}

static const char *start_driver(void) {
  int status = wk_nv.cuInit(0), version = newest_usable_cuda();
  if (status) return wk_text("did not start (%s)", status_text(WK_DRIVER, status));
  return version < OLDEST_CUDA ? wk_text("is too old (it is for CUDA %d, not %d or later)", version, OLDEST_CUDA) : "";
}

/* CUDA 13 starts at compute capability 7.5, although its driver still runs older cards. */
static bool has_card_for_oldest_cuda(void) {
  int count = 0;
  if (!wk_nv.cuDeviceGetCount || wk_nv.cuDeviceGetCount(&count) != 0) return false;
  for (int index = 0; index < count; index++) {
    int card = 0, major = 0, minor = 0;
    if (wk_nv.cuDeviceGet(&card, index) == 0 &&
        wk_nv.cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card) == 0 &&
        wk_nv.cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card) == 0 &&
        major * 10 + minor < 75)
      return true;
  }
  return false;
}

static void *open_for_cuda(const struct library *library, int version) {
  return wk_os_open_library(wk_text("%s.%d", library->file, version + library->version));
}

static void *open_file(const struct library *library) {
  if (library->version > 0) return open_for_cuda(library, 0);
  void *handle = has_card_for_oldest_cuda() ? open_for_cuda(library, OLDEST_CUDA) : NULL;
  for (int version = newest_usable_cuda(); !handle && version >= OLDEST_CUDA; version--)
    handle = open_for_cuda(library, version);
  return handle;
}

/* Gives what went wrong, or "". */
static const char *load(wk_cuda_library which) {
#ifdef WK_SLIM
  return "this build leaves out (it was made with SLIM=1)";
#endif
  const struct library *library = &libraries[which];
  /* cuDNN's file opens the real libraries as they are called for, and aborts if one is missing. This needs the rest. */
  bool is_whole = which != WK_CUDNN || wk_os_open_library("libcudnn_cnn.so.9");
  void *handle = is_whole ? open_file(library) : NULL;
  if (!handle) return wk_text("is missing (%s)", wk_os_library_error());
  for (const symbol *wanted = library->symbols; wanted->name; wanted++) {
    void *function = wk_os_library_symbol(handle, wanted->name);
    if (!function) return wk_text("is too old (it has no %s)", wanted->name);
    memcpy((char *)&wk_nv + wanted->offset, (const void *)&function, sizeof function);
  }
  return which == WK_DRIVER ? start_driver() : "";
}

bool wk_cuda_has(wk_cuda_library library) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  struct outcome *outcome = &outcomes[library];
  if (!outcome->known) {
    pthread_mutex_lock(&lock);
    if (!outcome->known) snprintf(outcome->problem, sizeof outcome->problem, "%s", load(library));
    outcome->known = true;
    pthread_mutex_unlock(&lock);
  }
  return !outcome->problem[0];
}

bool wk_cuda_open(wk_cuda_library library) {
  return wk_cuda_has(library) || wk_fail(WK_DEVICE_ERROR, "CUDA needs %s, which %s" WK_HINT "%s",
                                         libraries[library].title, outcomes[library].problem, libraries[library].hint);
}

bool wk_cuda_fail(wk_cuda_library library, int status, const char *doing) {
  const char *text = status_text(library, status);
  if (status == libraries[library].out_of_memory)
    return wk_fail(WK_OUT_OF_MEMORY_ERROR,
                   "CUDA could not %s: %s" WK_HINT "let go of some tensors, or call wick.cuda.empty_cache()", doing,
                   text);
  return wk_fail(WK_DEVICE_ERROR, "CUDA could not %s: %s reports \"%s\"", doing, libraries[library].title, text);
}
