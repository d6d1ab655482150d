/* Runs NVRTC, and keeps what it makes on disk. A file there is named by the hash of everything that went into it, and
   starts with a checksum, so a stale file is never asked for and a damaged one is made again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/os.h"
#include "cuda/program.h"

enum { PATH_SIZE = 4096, LARGEST_IMAGE = 1 << 28 };

typedef struct image {
  char *bytes;
  size_t size;
} image;

/* Where the folder is unknown or cannot be written, kernels are simply compiled by each process. */
static bool find_cache(char folder[PATH_SIZE]) {
  static const struct {
    const char *variable, *below;
  } homes[] = {{"WICK_CACHE_DIR", "cuda"}, {"XDG_CACHE_HOME", "wick/cuda"}, {"HOME", ".cache/wick/cuda"}};
  for (size_t i = 0; i < sizeof homes / sizeof *homes; i++) {
    const char *home = getenv(homes[i].variable);
    if (home && *home) return snprintf(folder, PATH_SIZE, "%s/%s", home, homes[i].below) < PATH_SIZE;
  }
  return false;
}

static bool read_cached(const char *path, uint64_t key, image *code) {
  uint64_t checksum;
  const wk_file *file = wk_file_open(path);
  int64_t size = file ? file->size - (int64_t)sizeof checksum : 0;
  if (size <= 0 || size > LARGEST_IMAGE) return false;
  *code = (image){wk_scratch((size_t)size, 1), (size_t)size};
  return code->bytes && wk_file_read(file, 0, &checksum, sizeof checksum) == 0 &&
         wk_file_read(file, sizeof checksum, code->bytes, size) == 0 &&
         wk_cuda_hash(key, code->bytes, code->size) == checksum;
}

/* Another process sees all of the file or none of it. */
static void write_cached(const char *path, uint64_t key, image code) {
  uint64_t checksum = wk_cuda_hash(key, code.bytes, code.size);
  wk_file *file = wk_file_create(path);
  if (file && wk_file_write(file, &checksum, sizeof checksum) && wk_file_write(file, code.bytes, code.size))
    wk_file_commit(file);
}

/* The newest architecture that NVRTC knows and the card can run; 0 on failure. */
static int nearest_architecture(int card) {
  int count = 0, nearest = 0;
  if (!wk_cuda_check(WK_NVRTC, wk_nv.nvrtcGetNumSupportedArchs(&count), "list its targets")) return 0;
  int *known = wk_scratch((size_t)count, sizeof *known);
  if (!known || !wk_cuda_check(WK_NVRTC, wk_nv.nvrtcGetSupportedArchs(known), "list its targets")) return 0;
  for (int i = 0; i < count; i++)
    if (known[i] <= card && known[i] > nearest) nearest = known[i];
  if (!nearest)
    wk_fail(WK_DEVICE_ERROR,
            "This version of NVRTC cannot compile for a CUDA device of compute capability %d.%d" WK_HINT
            "version 13 starts at 7.5; put version 12 on LD_LIBRARY_PATH too",
            card / 10, card % 10);
  return nearest;
}

static bool fail_with_log(void *program, int status) {
  size_t size = 0;
  char *log = wk_nv.nvrtcGetProgramLogSize(program, &size) == 0 ? wk_scratch(size + 1, 1) : NULL;
  if (!log || wk_nv.nvrtcGetProgramLog(program, log) != 0 || !*log)
    return wk_cuda_fail(WK_NVRTC, status, "compile a kernel");
  return wk_fail(WK_RUNTIME_ERROR, "CUDA could not compile a kernel: %s", log);
}

static bool extract(void *program, bool native, image *code) {
  int status = (native ? wk_nv.nvrtcGetCUBINSize : wk_nv.nvrtcGetPTXSize)(program, &code->size);
  if (!wk_cuda_check(WK_NVRTC, status, "compile a kernel")) return false;
  code->bytes = wk_scratch(code->size, 1);
  return code->bytes &&
         wk_cuda_check(WK_NVRTC, (native ? wk_nv.nvrtcGetCUBIN : wk_nv.nvrtcGetPTX)(program, code->bytes),
                       "compile a kernel");
}

enum { OPTION_COUNT = 4 };

static bool run_nvrtc(const char *source, const char *const options[OPTION_COUNT], bool native, image *code) {
  void *program = NULL;
  if (!wk_cuda_check(WK_NVRTC, wk_nv.nvrtcCreateProgram(&program, source, "wick", 0, NULL, NULL), "compile a kernel"))
    return false;
  int status = wk_nv.nvrtcCompileProgram(program, OPTION_COUNT, options);
  bool compiled = status == 0 ? extract(program, native, code) : fail_with_log(program, status);
  wk_nv.nvrtcDestroyProgram(&program);
  return compiled;
}

const void *wk_cuda_compile(const char *source, int architecture, bool afresh) {
  int version[2], target = wk_cuda_open(WK_NVRTC) ? nearest_architecture(architecture) : 0;
  if (!target || !wk_cuda_check(WK_NVRTC, wk_nv.nvrtcVersion(&version[0], &version[1]), "compile a kernel"))
    return NULL;

  /* For a card newer than NVRTC, the driver finishes the job from PTX. */
  bool native = target == architecture;
  char target_option[32];
  snprintf(target_option, sizeof target_option, "-arch=%s_%d", native ? "sm" : "compute", target);
  const char *const options[OPTION_COUNT] = {target_option, "-std=c++17", "-default-device", "-w"};

  uint64_t key = wk_cuda_hash(wk_cuda_hash(WK_CUDA_HASH_START, version, sizeof version), source, strlen(source));
  for (int i = 0; i < OPTION_COUNT; i++) key = wk_cuda_hash(key, options[i], strlen(options[i]));
  char folder[PATH_SIZE], path[PATH_SIZE + 32];
  bool caching = find_cache(folder);
  if (caching) snprintf(path, sizeof path, "%s/%016" PRIx64, folder, key);

  /* An operator may launch more work after one of its steps has failed, and a miss must not replace that error. */
  wk_error earlier = *wk_last_error();
  image code = {0};
  if (!caching || afresh || !read_cached(path, key, &code)) {
    if (!run_nvrtc(source, options, native, &code)) return NULL;
    if (caching && wk_os_make_folders(folder, false)) write_cached(path, key, code);
  }
  *wk_last_error() = earlier;
  return code.bytes;
}
