/* The table of functions through which the core reaches CUDA. */
#include <stdlib.h>
#include <string.h>

#include "cuda/routines.h"

static wk_cuda_routine *const routines[] = {
    [WK_COPY] = wk_cuda_copy,
    [WK_TRANSFER] = wk_cuda_transfer,
    [WK_MAP_ELEMENTS] = wk_cuda_map,
    [WK_EACH_ITEM] = wk_cuda_each_item,
    [WK_REDUCE] = wk_cuda_reduce,
    [WK_ARG_REDUCE] = wk_cuda_arg_reduce,
    [WK_SORT] = wk_cuda_sort,
    [WK_MATMUL] = wk_cuda_matmul,
    [WK_SOFTMAX] = wk_cuda_softmax,
    [WK_NORMALIZE_ROWS] = wk_cuda_normalize_rows,
    [WK_ATTENTION] = wk_cuda_attend,
    [WK_CONVOLUTION] = wk_cuda_convolve,
    [WK_CONVOLUTION_INPUT_GRAD] = wk_cuda_convolve,
    [WK_CONVOLUTION_WEIGHT_GRAD] = wk_cuda_convolve,
    [WK_LU] = wk_cuda_decompose,
    [WK_CHOLESKY] = wk_cuda_decompose,
    [WK_QR] = wk_cuda_decompose,
    [WK_EIGH] = wk_cuda_decompose,
    [WK_EIG] = wk_cuda_decompose,
    [WK_SVD] = wk_cuda_decompose,
    [WK_FFT] = wk_cuda_fft,
};

static wk_cuda_routine *routine_for(int routine) {
  return routine < (int)(sizeof routines / sizeof *routines) ? routines[routine] : NULL;
}

/* The question does not say for which device. cuDNN has bfloat16 from compute capability 8. */
static bool cudnn_takes(wk_dtype dtype) {
  for (const wk_gpu *gpu = wk_gpus; dtype == WK_BFLOAT16 && gpu < wk_gpus + WK_MAX_DEVICES; gpu++)
    if (gpu->started && gpu->properties.major < 8) return false;
  return wk_is_floating(dtype) && wk_cuda_has(WK_CUDNN);
}

static bool supports(int routine, int dtype) {
  wk_cuda_routine *run = routine_for(routine);
  if (run == wk_cuda_convolve) return cudnn_takes(dtype);
  return run == wk_cuda_attend ? wk_is_floating(dtype) : run != NULL;
}

static bool resolve(wk_device *device) {
  const wk_gpu *gpu = wk_gpu_of(*device);
  if (gpu) *device = gpu->device;
  return gpu;
}

static bool blocking;

static void read_environment(void) {
  const char *value = getenv("WICK_CUDA_BLOCKING");
  blocking = value && strcmp(value, "1") == 0;
}

static void note_uses(wk_tensors tensors, wk_cuda_stream stream) {
  for (int i = 0; i < tensors.count; i++)
    if (tensors.at[i] != WK_NONE) wk_cuda_note_use(tensors.at[i]->storage, stream);
}

static bool run(const wk_launch *launch, wk_device device) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_environment);
  wk_cuda_routine *routine = routine_for(launch->routine);
  if (!routine) return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "CUDA has no routine %d", launch->routine);
  /* cuSOLVER waits for its stream, and a plan of cuFFT's may be destroyed while a graph still reads its tables. */
  if (wk_cuda_current.capture && (routine == wk_cuda_decompose || routine == wk_cuda_fft))
    return wk_fail(WK_NOT_IMPLEMENTED_ERROR, "A CUDA graph cannot hold %s", wk_routine_name(launch->routine));
  wk_gpu *gpu = wk_gpu_of(device);
  if (!gpu || !wk_gpu_enter(gpu)) return false;
  if (gpu->streams_made) {
    note_uses(launch->outputs, wk_gpu_stream(gpu));
    note_uses(launch->inputs, wk_gpu_stream(gpu));
  }
  wk_scope scope = wk_scope_open();
  bool queued = routine(gpu, launch);
  wk_scope_close(scope, NULL);
  return wk_gpu_leave(queued) && (!blocking || wk_cuda_stream_synchronize(wk_gpu_stream(gpu)));
}

/* Blocking is for finding the launch that fails, which a graph would hide. */
static wk_recording *record(wk_device device, bool (*launch_all)(void *), void *context) {
  return blocking ? NULL : wk_cuda_record(device, launch_all, context);
}

static bool synchronize(wk_device device) {
  wk_gpu *gpu = wk_gpu_of(device);
  return gpu && wk_gpu_enter(gpu) &&
         wk_gpu_leave(wk_cuda_check(WK_DRIVER, wk_nv.cuCtxSynchronize(), "finish its work")) && wk_gpu_check_fault(gpu);
}

const wk_backend wk_cuda_backend = {.resolve = resolve,
                                    .allocate = wk_cuda_allocate,
                                    .allocate_pinned = wk_cuda_allocate_pinned,
                                    .trim = wk_cuda_trim,
                                    .supports = supports,
                                    .run = run,
                                    .synchronize = synchronize,
                                    .record = record,
                                    .can_replay = wk_cuda_can_replay,
                                    .replay = wk_cuda_replay};
