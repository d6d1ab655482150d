/* Streams and events. */
#include "cuda/gpu.h"

static bool leave_with(int status, const char *doing) { return wk_gpu_leave(wk_cuda_check(WK_DRIVER, status, doing)); }

static bool leave_with_answer(int status, bool *finished) {
  *finished = status == 0;
  return leave_with(status == CUDA_ERROR_NOT_READY ? 0 : status, "check on its work");
}

static wk_gpu *gpu_of_stream(wk_cuda_stream stream) {
  wk_gpu *gpu = wk_gpu_of(stream.device);
  if (gpu && (stream.number < 0 || stream.number >= WK_CUDA_STREAMS || stream.number > gpu->streams_made))
    return wk_fail(WK_VALUE_ERROR, "There is no stream %d on %s", stream.number, wk_device_text(gpu->device));
  return gpu;
}

bool wk_cuda_new_stream(wk_device device, wk_cuda_stream *stream) {
  wk_gpu *gpu = wk_gpu_of(device);
  if (!gpu || !wk_gpu_enter(gpu)) return false;
  pthread_mutex_lock(&gpu->lock);
  *stream = (wk_cuda_stream){gpu->device, (int)(gpu->streams_made % (WK_CUDA_STREAMS - 1)) + 1};
  void **handle = &gpu->streams[stream->number];
  int status = *handle ? 0 : wk_nv.cuStreamCreate(handle, CU_STREAM_NON_BLOCKING);
  if (!status) gpu->streams_made++;
  pthread_mutex_unlock(&gpu->lock);
  return leave_with(status, "make a stream");
}

bool wk_cuda_current_stream(wk_device device, wk_cuda_stream *stream) {
  wk_gpu *gpu = wk_gpu_of(device);
  if (gpu) *stream = wk_gpu_stream(gpu);
  return gpu;
}

bool wk_cuda_set_stream(wk_cuda_stream stream) {
  wk_gpu *gpu = gpu_of_stream(stream);
  if (gpu) wk_cuda_current.streams[gpu->device.index] = (uint8_t)stream.number;
  return gpu;
}

bool wk_cuda_stream_handle(wk_cuda_stream stream, void **handle) {
  wk_gpu *gpu = gpu_of_stream(stream);
  if (gpu) *handle = gpu->streams[stream.number];
  return gpu;
}

bool wk_cuda_stream_synchronize(wk_cuda_stream stream) {
  wk_gpu *gpu = gpu_of_stream(stream);
  return gpu && wk_gpu_enter(gpu) &&
         leave_with(wk_nv.cuStreamSynchronize(gpu->streams[stream.number]), "finish its work") &&
         wk_gpu_check_fault(gpu);
}

bool wk_cuda_stream_query(wk_cuda_stream stream, bool *finished) {
  wk_gpu *gpu = gpu_of_stream(stream);
  return gpu && wk_gpu_enter(gpu) && leave_with_answer(wk_nv.cuStreamQuery(gpu->streams[stream.number]), finished);
}

bool wk_cuda_stream_wait(wk_cuda_stream stream, const wk_cuda_event *event) {
  wk_gpu *gpu = gpu_of_stream(stream);
  if (!gpu || !event->handle) return gpu;
  return wk_gpu_enter(gpu) &&
         leave_with(wk_nv.cuStreamWaitEvent(gpu->streams[stream.number], event->handle, 0), "order two streams");
}

/* The driver's events belong to one device, so recording on another replaces the handle. */
bool wk_cuda_event_record(wk_cuda_event *event, wk_cuda_stream stream) {
  wk_gpu *gpu = gpu_of_stream(stream);
  if (!gpu || !wk_gpu_enter(gpu)) return false;
  if (event->gpu != gpu) wk_cuda_event_clear(event);
  event->gpu = gpu;
  int status = event->handle ? 0 : wk_nv.cuEventCreate(&event->handle, event->timed ? 0 : CU_EVENT_DISABLE_TIMING);
  if (!status) status = wk_nv.cuEventRecord(event->handle, gpu->streams[stream.number]);
  return leave_with(status, "record an event");
}

bool wk_cuda_event_wait(const wk_cuda_event *event) {
  return !event->handle ||
         (wk_gpu_enter(event->gpu) && leave_with(wk_nv.cuEventSynchronize(event->handle), "finish its work"));
}

bool wk_cuda_event_synchronize(const wk_cuda_event *event) {
  return !event->handle || (wk_cuda_event_wait(event) && wk_gpu_check_fault(event->gpu));
}

bool wk_cuda_event_query(const wk_cuda_event *event, bool *reached) {
  *reached = !event->handle;
  return *reached || (wk_gpu_enter(event->gpu) && leave_with_answer(wk_nv.cuEventQuery(event->handle), reached));
}

bool wk_cuda_event_elapsed(const wk_cuda_event *start, const wk_cuda_event *end, float *milliseconds) {
  if (!start->timed || !end->timed)
    return wk_fail(WK_VALUE_ERROR, "Both events must keep time" WK_HINT "make them with {enable_timing = true}");
  if (!start->handle || !end->handle || start->gpu != end->gpu)
    return wk_fail(WK_VALUE_ERROR, "Both events must have been recorded, on one device");
  return wk_cuda_event_synchronize(start) && wk_cuda_event_synchronize(end) && wk_gpu_enter(end->gpu) &&
         leave_with(wk_nv.cuEventElapsedTime(milliseconds, start->handle, end->handle), "time two events");
}

/* The driver keeps an event that is still awaited until it is reached. */
void wk_cuda_event_clear(wk_cuda_event *event) {
  if (event->handle && wk_gpu_enter(event->gpu)) wk_gpu_leave(wk_nv.cuEventDestroy_v2(event->handle) == 0);
  event->handle = NULL;
}
