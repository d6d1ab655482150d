#include "cuda/nccl.h"

#include "cuda/gpu.h"

/* They last as long as the process. */
static void *communicator;
static wk_cuda_stream own_stream;

static bool check(int status) { return wk_cuda_check(WK_NCCL, status, "reach the other ranks"); }

bool wk_nccl_is_connected(void) { return communicator; }

bool wk_nccl_new_id(wk_nccl_id *id) { return check(wk_nv.ncclGetUniqueId(id)); }

bool wk_nccl_connect(wk_device device, const wk_nccl_id *id, const wk_world *world) {
  void *made = NULL;
  if (wk_cuda_new_stream(device, &own_stream) && wk_gpu_enter(wk_gpu_of(device)) &&
      wk_gpu_leave(check(wk_nv.ncclCommInitRank(&made, world->size, *id, world->rank))))
    communicator = made;
  return communicator;
}

bool wk_nccl_check_device(const wk_tensor *tensor) {
  return wk_same_device(tensor->device, own_stream.device) ||
         wk_fail(WK_DEVICE_ERROR,
                 "This rank's collectives are on %s, but got a tensor on %s" WK_HINT "start a rank for each GPU",
                 wk_device_text(own_stream.device), wk_device_text(tensor->device));
}

static int launch(const wk_collective *collective, const wk_world *world, void *stream) {
  static const int types[WK_DTYPE_COUNT] = {
      [WK_INT32] = ncclInt32, [WK_INT64] = ncclInt64, [WK_FLOAT32] = ncclFloat32, [WK_FLOAT64] = ncclFloat64};
  static const int operations[] = {
      [WK_ALL_SUM] = ncclSum, [WK_ALL_PRODUCT] = ncclProd, [WK_ALL_MAX] = ncclMax, [WK_ALL_MIN] = ncclMin};
  const wk_tensor *buffer = collective->buffer;
  char *data = wk_data(buffer);
  size_t bytes = wk_collective_bytes(collective), each = bytes / (size_t)world->size;
  switch (collective->kind) {
    case WK_BROADCAST: return wk_nv.ncclBroadcast(data, data, bytes, ncclUint8, collective->root, communicator, stream);
    case WK_ALL_GATHER:
      return wk_nv.ncclAllGather(data + (size_t)world->rank * each, data, each, ncclUint8, communicator, stream);
    default:
      return wk_nv.ncclAllReduce(data, data, (size_t)buffer->numel, types[buffer->dtype], operations[collective->kind],
                                 communicator, stream);
  }
}

bool wk_nccl_queue(const wk_collective *collective, const wk_world *world, wk_cuda_event *done) {
  wk_gpu *gpu = wk_gpu_of(own_stream.device);
  wk_cuda_note_use(collective->buffer->storage, own_stream);
  /* The one event first marks where the buffer is filled. */
  return wk_cuda_event_record(done, wk_gpu_stream(gpu)) && wk_cuda_stream_wait(own_stream, done) && wk_gpu_enter(gpu) &&
         wk_gpu_leave(check(launch(collective, world, gpu->streams[own_stream.number]))) &&
         wk_cuda_event_record(done, own_stream);
}

bool wk_nccl_await(const wk_cuda_event *done) {
  return !done->handle || wk_cuda_stream_wait(wk_gpu_stream(done->gpu), done);
}
