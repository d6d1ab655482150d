/* Records a run of launches as a CUDA graph, which then costs one launch. */
#include "cuda/gpu.h"

typedef struct wk_cuda_kept {
  void *object;
  struct wk_cuda_kept *next;
} kept;

struct wk_recording {
  wk_object object;
  wk_gpu *gpu;
  wk_cuda_stream stream; /* what its memory is ordered on */
  bool allows_tf32;
  void *executable;
  struct wk_cuda_block *scratch; /* what routines used and gave back, which the graph goes on using */
  kept *kept;
};

static void destroy(void *object) {
  wk_recording *recording = object;
  if (recording->executable && wk_gpu_enter(recording->gpu))
    wk_gpu_leave(wk_nv.cuGraphExecDestroy(recording->executable) == 0);
  wk_cuda_give_back(recording->scratch);
  for (kept *each = recording->kept, *next; each; each = next) {
    next = each->next;
    wk_release(each->object);
    wk_free(each);
  }
}

bool wk_cuda_keep_for_graph(void *object) {
  wk_cuda_capture *capture = wk_cuda_current.capture;
  if (!capture) return true;
  kept *added = wk_malloc(sizeof *added);
  if (!added) return false;
  *added = (kept){wk_retain(object), capture->kept};
  capture->kept = added;
  return true;
}

/* The default stream cannot be captured, so the work is described on a stream of its own. The mode is the relaxed one,
   in which the allocator may still call the driver, and other threads are not held to any rule. */
static bool capture(wk_recording *recording, wk_cuda_capture *into, bool (*launch_all)(void *), void *context) {
  void *graph = NULL;
  int status = wk_nv.cuStreamBeginCapture_v2(into->stream, CU_STREAM_CAPTURE_MODE_RELAXED);
  if (!wk_cuda_check(WK_DRIVER, status, "record a graph")) return false;
  wk_cuda_current.capture = into;
  bool launched = launch_all(context);
  wk_cuda_current.capture = NULL;
  recording->scratch = into->scratch;
  recording->kept = into->kept;
  status = wk_nv.cuStreamEndCapture(into->stream, &graph);
  if (launched && !status) status = wk_nv.cuGraphInstantiateWithFlags(&recording->executable, graph, 0);
  if (graph) wk_nv.cuGraphDestroy(graph);
  return launched && wk_cuda_check(WK_DRIVER, status, "record a graph");
}

wk_recording *wk_cuda_record(wk_device device, bool (*launch_all)(void *), void *context) {
  wk_gpu *gpu = wk_gpu_of(device);
  wk_recording *recording = gpu ? wk_object_new(sizeof *recording, destroy) : NULL;
  if (!recording) return NULL;
  *recording = (wk_recording){recording->object, gpu, wk_gpu_stream(gpu), wk_cuda_allows_tf32, NULL, NULL, NULL};
  wk_cuda_capture into = {0};
  if (!wk_gpu_enter(gpu)) return NULL;
  bool recorded =
      wk_cuda_check(WK_DRIVER, wk_nv.cuStreamCreate(&into.stream, CU_STREAM_NON_BLOCKING), "make a stream") &&
      capture(recording, &into, launch_all, context);
  if (into.stream) wk_nv.cuStreamDestroy_v2(into.stream);
  return wk_gpu_leave(recorded) ? recording : NULL;
}

bool wk_cuda_can_replay(const wk_recording *recording) {
  return wk_gpu_stream(recording->gpu).number == recording->stream.number &&
         recording->allows_tf32 == wk_cuda_allows_tf32;
}

bool wk_cuda_replay(const wk_recording *recording) {
  wk_gpu *gpu = recording->gpu;
  return wk_gpu_enter(gpu) &&
         wk_gpu_leave(wk_cuda_check(WK_DRIVER, wk_nv.cuGraphLaunch(recording->executable, wk_gpu_stream_handle(gpu)),
                                    "launch a graph"));
}
