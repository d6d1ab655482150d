/* What wick.cuda asks of the back end. lua/wick/cuda.lua gives these their public form. */
#include "cuda/cuda.h"
#include "ops/operator.h"

WK_FAMILY(cuda, "CUDA")

#define CONTROL(name, signature, text)                                                                                 \
  WK_OPERATOR(cuda_##name, signature, .run = name, .names = "core.cuda_" #name, .doc = (text))
#define STREAM "device device, int stream"

static wk_tensor *nothing_if(wk_call *call, bool ok) { return ok ? wk_return_values(call, (wk_values){0}) : NULL; }

static wk_cuda_stream stream_of(const wk_call *call) {
  int64_t number = call->arg[1].integer;
  return (wk_cuda_stream){call->arg[0].device, number >= 0 && number < WK_CUDA_STREAMS ? (int)number : -1};
}

static wk_tensor *device_count(wk_call *call) { return wk_return(call, wk_cuda_device_count()); }
CONTROL(device_count, " -> int count", "How many devices CUDA has.")

static wk_tensor *is_initialized(wk_call *call) { return wk_return(call, wk_cuda_is_initialized()); }
CONTROL(is_initialized, " -> bool started", "Whether any device has been started.")

static wk_tensor *set_device(wk_call *call) { return nothing_if(call, wk_cuda_set_device(call->arg[0].device)); }
CONTROL(set_device, "device device -> nil", "Sets the thread's current device.")

static wk_tensor *synchronize(wk_call *call) {
  return nothing_if(call, wk_cuda_backend.synchronize(call->arg[0].device));
}
CONTROL(synchronize, "device device -> nil", "Waits for all of a device's streams.")

static wk_tensor *properties(wk_call *call) {
  const wk_cuda_properties *p = wk_cuda_properties_of(call->arg[0].device);
  return p ? wk_return(call, (const char *)p->name, p->major, p->minor, p->multiprocessors, (int64_t)p->total_bytes)
           : NULL;
}
CONTROL(properties, "device device -> string name, int major, int minor, int multiprocessors, int bytes",
        "What a device is.")

static wk_tensor *memory_left(wk_call *call) {
  size_t bytes = 0;
  return wk_cuda_memory_left(call->arg[0].device, &bytes) ? wk_return(call, (int64_t)bytes) : NULL;
}
CONTROL(memory_left, "device device -> int bytes", "The memory that no program holds.")

static wk_tensor *empty_cache(wk_call *call) {
  wk_cuda_empty_cache();
  return nothing_if(call, true);
}
CONTROL(empty_cache, " -> nil", "Hands cached memory back to the driver.")

static wk_tensor *allow_tf32(wk_call *call) {
  if (wk_given(call->arg[0])) wk_cuda_allows_tf32 = call->arg[0].integer;
  return wk_return(call, (bool)wk_cuda_allows_tf32);
}
CONTROL(allow_tf32, "bool allowed=None -> bool allowed", "Sets or reads whether TF32 is allowed.")

static wk_tensor *new_stream(wk_call *call) {
  wk_cuda_stream stream;
  return wk_cuda_new_stream(call->arg[0].device, &stream) ? wk_return(call, stream.device, stream.number) : NULL;
}
CONTROL(new_stream, "device device -> " STREAM, "The device's next stream.")

static wk_tensor *current_stream(wk_call *call) {
  wk_cuda_stream stream;
  return wk_cuda_current_stream(call->arg[0].device, &stream) ? wk_return(call, stream.device, stream.number) : NULL;
}
CONTROL(current_stream, "device device -> " STREAM, "The thread's current stream on a device.")

static wk_tensor *set_stream(wk_call *call) { return nothing_if(call, wk_cuda_set_stream(stream_of(call))); }
CONTROL(set_stream, STREAM " -> nil", "Sets the thread's current stream on a device.")

static wk_tensor *stream_handle(wk_call *call) {
  void *handle = NULL;
  return wk_cuda_stream_handle(stream_of(call), &handle) ? wk_return(call, (int64_t)(intptr_t)handle) : NULL;
}
CONTROL(stream_handle, STREAM " -> int handle", "A stream's CUstream.")

static wk_tensor *stream_synchronize(wk_call *call) {
  return nothing_if(call, wk_cuda_stream_synchronize(stream_of(call)));
}
CONTROL(stream_synchronize, STREAM " -> nil", "Waits for a stream.")

static wk_tensor *stream_query(wk_call *call) {
  bool finished = false;
  return wk_cuda_stream_query(stream_of(call), &finished) ? wk_return(call, finished) : NULL;
}
CONTROL(stream_query, STREAM " -> bool finished", "Whether a stream has nothing left to do.")
