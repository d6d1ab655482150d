/* Copies between devices. */
#include "cuda/routines.h"

static size_t bytes_of(const wk_tensor *tensor) { return (size_t)tensor->numel * (size_t)wk_element_size(tensor); }

static bool settle(wk_storage *storage) {
  if (!wk_cuda_event_synchronize(wk_cuda_fence_of(storage))) return false;
  storage->settle = NULL;
  return true;
}

/* Only wick's pinned memory is left to finish later, since only its allocator knows to wait. */
static bool transfer_with_host(wk_gpu *gpu, wk_tensor *out, wk_tensor *in, bool non_blocking) {
  wk_storage *host = (out->device.type == WK_CPU ? out : in)->storage;
  wk_cuda_event *fence = wk_cuda_fence_of(host);
  wk_cuda_stream stream = wk_gpu_stream(gpu);
  if (fence && !wk_cuda_stream_wait(stream, fence)) return false;
  void *queue = wk_gpu_stream_handle(gpu);
  int status = host == in->storage
                   ? wk_nv.cuMemcpyHtoDAsync_v2((uint64_t)wk_data(out), wk_data(in), bytes_of(in), queue)
                   : wk_nv.cuMemcpyDtoHAsync_v2(wk_data(out), (uint64_t)wk_data(in), bytes_of(in), queue);
  if (!wk_cuda_check(WK_DRIVER, status, "copy a tensor")) return false;
  if (!fence || !non_blocking) return wk_cuda_stream_synchronize(stream);
  host->settle = settle;
  return wk_cuda_event_record(fence, stream);
}

static bool follow(wk_cuda_stream follower, wk_cuda_stream leader) {
  wk_cuda_event event = {0};
  bool ordered = wk_cuda_event_record(&event, leader) && wk_cuda_stream_wait(follower, &event);
  wk_cuda_event_clear(&event);
  return ordered;
}

/* The destination's stream copies. It follows what wrote the source, and the source's stream then follows it. */
static bool transfer_between_gpus(wk_gpu *gpu, wk_tensor *out, wk_tensor *in) {
  const wk_gpu *source = wk_gpu_of(in->device);
  if (!source || !follow(wk_gpu_stream(gpu), wk_gpu_stream(source))) return false;
  wk_cuda_note_use(in->storage, wk_gpu_stream(source));
  int status = wk_nv.cuMemcpyPeerAsync((uint64_t)wk_data(out), gpu->context, (uint64_t)wk_data(in), source->context,
                                       bytes_of(in), wk_gpu_stream_handle(gpu));
  return wk_cuda_check(WK_DRIVER, status, "copy a tensor") && follow(wk_gpu_stream(source), wk_gpu_stream(gpu));
}

bool wk_cuda_transfer(wk_gpu *gpu, const wk_launch *launch) {
  wk_tensor *out = launch->outputs.at[0], *in = launch->inputs.at[0];
  if (out->device.type == in->device.type) return transfer_between_gpus(gpu, out, in);
  return transfer_with_host(gpu, out, in, launch->ints.at[0]);
}
