/* Starting devices, and choosing among them. */
#include "cuda/gpu.h"

#include <stdio.h>

wk_gpu wk_gpus[WK_MAX_DEVICES];
_Thread_local wk_cuda_choices wk_cuda_current;
atomic_bool wk_cuda_allows_tf32;

static bool count_devices(int *count) {
  if (!wk_cuda_open(WK_DRIVER) || !wk_cuda_check(WK_DRIVER, wk_nv.cuDeviceGetCount(count), "count its devices"))
    return false;
  if (*count > WK_MAX_DEVICES) *count = WK_MAX_DEVICES;
  return true;
}

int wk_cuda_device_count(void) {
  int count = 0;
  return count_devices(&count) ? count : 0;
}

bool wk_cuda_is_initialized(void) {
  for (int index = 0; index < WK_MAX_DEVICES; index++)
    if (wk_gpus[index].started) return true;
  return false;
}

static int describe(wk_cuda_properties *properties, int handle) {
  int status = wk_nv.cuDeviceGetName(properties->name, sizeof properties->name, handle);
  if (!status) status = wk_nv.cuDeviceTotalMem_v2(&properties->total_bytes, handle);
  if (!status)
    status = wk_nv.cuDeviceGetAttribute(&properties->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, handle);
  if (!status)
    status = wk_nv.cuDeviceGetAttribute(&properties->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, handle);
  if (!status)
    status = wk_nv.cuDeviceGetAttribute(&properties->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, handle);
  return status;
}

static int make_fault_record(wk_gpu *gpu) {
  void *record = NULL;
  uint64_t address = 0;
  int status = wk_nv.cuMemHostAlloc(&record, sizeof(wk_fault), CU_MEMHOSTALLOC_DEVICEMAP);
  if (status) return status;
  gpu->fault = record;
  *gpu->fault = (wk_fault){0};
  status = wk_nv.cuMemHostGetDevicePointer_v2(&address, record, 0);
  gpu->fault_for_kernels = (wk_fault *)address; // NOLINT(performance-no-int-to-ptr)
  return status;
}

static bool start(wk_gpu *gpu, int index) {
  enum { OLDEST_CARD = 6 }; /* the first to add doubles atomically */
  int handle = 0, status = wk_nv.cuDeviceGet(&handle, index);
  if (!status) status = describe(&gpu->properties, handle);
  if (!status && gpu->properties.major < OLDEST_CARD)
    return wk_fail(WK_DEVICE_ERROR,
                   "cuda:%d has compute capability %d.%d, and wick needs %d.0 or more" WK_HINT
                   "hide it with CUDA_VISIBLE_DEVICES",
                   index, gpu->properties.major, gpu->properties.minor, OLDEST_CARD);
  if (!status) status = wk_nv.cuDevicePrimaryCtxRetain(&gpu->context, handle);
  if (!wk_cuda_check(WK_DRIVER, status, wk_text("start cuda:%d", index)) || !wk_gpu_enter(gpu)) return false;
  gpu->device = (wk_device){WK_CUDA, (int8_t)index};
  pthread_mutex_init(&gpu->lock, NULL);
  return wk_gpu_leave(wk_cuda_check(WK_DRIVER, make_fault_record(gpu), wk_text("start cuda:%d", index)));
}

wk_gpu *wk_gpu_of(wk_device device) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  if (device.type != WK_CUDA)
    return wk_fail(WK_DEVICE_ERROR, "Expected a CUDA device but got %s", wk_device_text(device));
  int index = device.index < 0 ? wk_cuda_current.device : device.index, count = 0;
  if (index < WK_MAX_DEVICES && wk_gpus[index].started) return &wk_gpus[index];
  if (!count_devices(&count)) return NULL;
  if (index >= count)
    return wk_fail(WK_DEVICE_ERROR,
                   "There is no cuda:%d, as CUDA has %d device%s" WK_HINT
                   "devices count from 0, and CUDA_VISIBLE_DEVICES may hide some",
                   index, count, count == 1 ? "" : "s");
  wk_gpu *gpu = &wk_gpus[index];
  pthread_mutex_lock(&lock);
  if (!gpu->started) gpu->started = start(gpu, index);
  pthread_mutex_unlock(&lock);
  return gpu->started ? gpu : NULL;
}

bool wk_gpu_enter(const wk_gpu *gpu) {
  return wk_cuda_check(WK_DRIVER, wk_nv.cuCtxPushCurrent_v2(gpu->context), "select a device");
}

bool wk_gpu_leave(bool ok) {
  void *context;
  wk_nv.cuCtxPopCurrent_v2(&context);
  return ok;
}

bool wk_gpu_check_fault(wk_gpu *gpu) {
  if (!__atomic_load_n(&gpu->fault->raised, __ATOMIC_ACQUIRE)) return true;
  /* The kernel may be on another stream, and still writing the record. */
  if (!wk_gpu_enter(gpu) || !wk_gpu_leave(wk_cuda_check(WK_DRIVER, wk_nv.cuCtxSynchronize(), "finish its work")))
    return false;
  wk_fault fault = *gpu->fault;
  if (!__atomic_exchange_n(&gpu->fault->raised, 0, __ATOMIC_ACQ_REL)) return true;
  wk_fail_fault(&fault);
  wk_error *error = wk_last_error();
  if (!error->hint[0])
    snprintf(error->hint, sizeof error->hint, "%s",
             "a GPU reports this late; set WICK_CUDA_BLOCKING=1 to have it raised by the call that caused it");
  return false;
}

bool wk_cuda_set_device(wk_device device) {
  wk_gpu *gpu = wk_gpu_of(device);
  if (gpu) wk_cuda_current.device = gpu->device.index;
  return gpu;
}

const wk_cuda_properties *wk_cuda_properties_of(wk_device device) {
  wk_gpu *gpu = wk_gpu_of(device);
  return gpu ? &gpu->properties : NULL;
}

bool wk_cuda_memory_left(wk_device device, size_t *bytes) {
  wk_gpu *gpu = wk_gpu_of(device);
  size_t total;
  return gpu && wk_gpu_enter(gpu) &&
         wk_gpu_leave(wk_cuda_check(WK_DRIVER, wk_nv.cuMemGetInfo_v2(bytes, &total), "measure its memory"));
}
