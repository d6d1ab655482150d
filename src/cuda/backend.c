/* The table of functions through which the core reaches CUDA. */
#include <dlfcn.h>

#include "core/launch.h"
#include "cuda/cuda.h"

static bool resolve(wk_device *device) {
  (void)device;
  if (!dlopen("libcuda.so.1", RTLD_NOW))
    return wk_fail(WK_DEVICE_ERROR, "CUDA is not available: cannot open libcuda.so.1" WK_HINT
                                    "install NVIDIA's driver, or choose the device with wick.cuda.is_available()");
  return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "This build has no CUDA kernels" WK_HINT "use the cpu");
}

static bool allocate_pinned(wk_storage *storage) { return resolve(&storage->device); }

int wk_cuda_device_count(void) { return 0; }
bool wk_cuda_is_initialized(void) { return false; }

const wk_backend wk_cuda_backend = {.resolve = resolve, .allocate_pinned = allocate_pinned};
