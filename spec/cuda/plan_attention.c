/* Usage: plan_attention ARCHITECTURE. Has the real cuDNN choose an engine and compile a kernel for each sort of
   attention that wick offers it. There is no card, so cuDNN is told of one, the driver is the Toolkit's stub, the
   tensors are the cpu's, and nothing is run. */
#include <stdio.h>
#include <stdlib.h>

#include "cuda/cudnn.h"
#include "ops/registry.h"

/* What cudnn.h has for planning with no card. */
enum { DEVICEPROP_DESCRIPTOR = 38, DEVICEPROP_JSON = 2702, TYPE_CHAR = 24 };
enum { ENGINEHEUR_DEVICEPROP = 204, PLAN_DEVICEPROP = 407, DRIVER_FAILED = 5001 };

static wk_nvidia real;
static void *card, *unloaded_plan;

static bool describe_card(int architecture) {
  char text[1024];
  int length = snprintf(
      text, sizeof text,
      "{\"deviceName\": \"\", \"deviceVer\": %d0, \"cudaDeviceId\": 0, \"pciDeviceId\": 0, \"driverVer\": 13000,"
      "\"isTccDriver\": 0, \"supportCoopLaunch\": 1, \"multiProcessorCount\": 108, \"warpSize\": 32,"
      "\"maxSharedMemoryPerBlock\": 49152, \"maxSharedMemoryPerBlockOptin\": %d, \"oversizedSharedMemoryPerBlock\": 0,"
      "\"reservedSharedMemoryPerBlock\": 1024, \"maxRegistersPerSM\": 65536, \"regsPerBlock\": 65536,"
      "\"maxCtasPerSM\": 32, \"maxThreadsPerBlock\": 1024, \"maxThreadsPerSM\": 2048, \"l2CacheSize\": 41943040,"
      "\"maxGridSize\": [2147483647, 65535, 65535], \"maxBlockSize\": [1024, 1024, 64], \"memoryBusWidth\": 5120,"
      "\"totalGlobalMem\": 85000000000, \"smClockRateKHz\": 1410000, \"memClockRateKHz\": 1593000}",
      architecture,
      architecture == 80                        ? 166912
      : architecture % 10 || architecture > 110 ? 101376
                                                : 232448);
  return real.cudnnBackendCreateDescriptor(DEVICEPROP_DESCRIPTOR, &card) == 0 &&
         real.cudnnBackendSetAttribute(card, DEVICEPROP_JSON, TYPE_CHAR, length + 1, text) == 0 &&
         real.cudnnBackendFinalize(card) == 0;
}

static int set_attribute(void *descriptor, int name, int type, int64_t count, const void *values) {
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return 0;
  int status = real.cudnnBackendSetAttribute(descriptor, name, type, count, values);
  if (status || (name != CUDNN_ATTR_ENGINEHEUR_MODE && name != CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) return status;
  return real.cudnnBackendSetAttribute(descriptor,
                                       name == CUDNN_ATTR_ENGINEHEUR_MODE ? ENGINEHEUR_DEVICEPROP : PLAN_DEVICEPROP,
                                       CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, (const void *)&card);
}

/* A plan's last step is to load the kernel that it compiled, which the stub refuses. */
static int finalize(void *descriptor) {
  int status = real.cudnnBackendFinalize(descriptor);
  unloaded_plan = status == DRIVER_FAILED ? descriptor : NULL;
  return unloaded_plan ? 0 : status;
}

static int get_attribute(void *descriptor, int name, int type, int64_t wanted, int64_t *count, void *values) {
  return descriptor == unloaded_plan ? 0 : real.cudnnBackendGetAttribute(descriptor, name, type, wanted, count, values);
}

static int set_stream(void *handle, void *stream) { return !handle || stream; }
static int execute(void *handle, void *plan, void *pack) { return !handle || !plan || !pack; }

// NOLINTNEXTLINE(bugprone-reserved-identifier)
bool __wrap_wk_cuda_launch(wk_gpu *gpu, const wk_cuda_variant *variant, wk_cuda_grid grid, const void *arguments) {
  return gpu && variant && grid.blocks_x > 0 && arguments;
}

static const struct sort {
  const char *name;
  wk_dtype dtype;
  int64_t key_heads, queries, keys, depth, mask_rows;
  bool causal;
} sorts[] = {{"plain", WK_FLOAT16, 8, 256, 384, 128, .causal = false},
             {"long, causal and grouped", WK_BFLOAT16, 2, 20000, 20000, 64, .causal = true},
             {"masked", WK_BFLOAT16, 8, 200, 500, 40, .mask_rows = 200},
             {"masked by key", WK_FLOAT16, 1, 512, 256, 8, .mask_rows = 1},
             {"causal with padded keys", WK_FLOAT16, 8, 1024, 77, 80, .causal = true}};

/* Laid out as a projection leaves them, with the heads side by side. */
static wk_tensor *heads_of(const struct sort *sort, int64_t heads, int64_t rows) {
  int64_t depth = sort->depth;
  return wk_tensor_new_strided(WK_INTS(2, heads, rows, depth), WK_INTS(rows * heads * depth, depth, heads * depth, 1),
                               sort->dtype, wk_gpus->device);
}

static bool is_planned(const struct sort *sort) {
  wk_device device = wk_gpus->device;
  wk_tensor *mask = wk_tensor_new(WK_INTS(2, sort->mask_rows, sort->keys), sort->dtype, device);
  wk_tensor *keys = heads_of(sort, sort->key_heads, sort->keys);
  mask = !sort->mask_rows ? WK_NONE
                          : wk_tensor_over(mask->storage, sort->dtype, WK_INTS(2, 8, sort->queries, sort->keys),
                                           WK_INTS(mask->strides[0], 0, sort->mask_rows > 1 ? sort->keys : 0, 1), 0);
  wk_launch launch = {.dtype = sort->dtype,
                      .outputs =
                          WK_TENSORS(wk_tensor_new(WK_INTS(2, 8, sort->queries, sort->depth), sort->dtype, device)),
                      .inputs = WK_TENSORS(heads_of(sort, 8, sort->queries), keys, keys, mask),
                      .ints = WK_INTS(sort->causal),
                      .reals = WK_REALS(0.125)};
  return wk_cudnn_attend(wk_gpus, &launch) == WK_CUDA_QUEUED;
}

int main(int argc, char **argv) {
  int architecture = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0, failures = 0;
  wk_start();
  bool opened = wk_cuda_open(WK_CUDNN);
  real = wk_nv;
  if (!opened || !describe_card(architecture)) {
    fprintf(stderr, "%s\n", opened ? "cuDNN refuses the description of the card" : wk_last_error()->message);
    return EXIT_FAILURE;
  }
  wk_nv.cudnnBackendSetAttribute = set_attribute;
  wk_nv.cudnnBackendFinalize = finalize;
  wk_nv.cudnnBackendGetAttribute = get_attribute;
  wk_nv.cudnnSetStream = set_stream;
  wk_nv.cudnnBackendExecute = execute;
  wk_gpus->cudnn = card;
  wk_gpus->properties.major = architecture / 10;
  pthread_mutex_init(&wk_gpus->lock, NULL);

  for (const struct sort *sort = sorts; sort < sorts + sizeof sorts / sizeof *sorts; sort++) {
    wk_scope scope = wk_scope_open();
    bool planned = is_planned(sort);
    wk_scope_close(scope, NULL);
    if (!planned) fprintf(stderr, "No plan for attention that is %s. CUDNN_LOGLEVEL_DBG=2 says why\n", sort->name);
    failures += !planned;
  }
  printf("Attention in cuDNN %zu for sm_%d: %s\n", wk_nv.cudnnGetVersion(), architecture,
         failures ? "FAILED" : "planned");
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
