/* Compiles a kernel's source with the host's C++ compiler. wick's own cache on disk keeps the results. */
#define _GNU_SOURCE
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stand_in.h"

enum { COMPILATION_FAILED = 6 };

__asm__(".pushsection .rodata\n"
        "built_ins:\n"
        ".incbin \"machine.h\"\n"
        ".incbin \"device.hpp\"\n"
        ".byte 0\n"
        ".popsection");
extern const char built_ins[] __attribute__((visibility("hidden")));

/* A card faults on a misaligned access, and its integers wrap. */
static const char command[] =
    "g++ -x c++ \"$0\" -o \"$1\" -std=c++17 -O0 -w -pipe -shared -fPIC -nostdlib -fwrapv "
    "-fno-exceptions -fno-rtti -fno-gnu-unique -fno-asynchronous-unwind-tables -fmax-errors=3 "
    "--param=tsan-instrument-func-entry-exit=0 -fsanitize=thread,alignment -fsanitize-undefined-trap-on-error -lm "
    ">\"$2\" 2>&1";

typedef struct unit {
  char *source;
  image *object, *log;
} unit;

char *temporary_file(const void *content, size_t bytes) {
  const char *folder = getenv("TMPDIR");
  char *path = NULL;
  if (asprintf(&path, "%s/wick-stand-in-XXXXXX", folder ? folder : "/tmp") < 0) return NULL;
  int file = mkstemp(path);
  bool written = file >= 0 && write(file, content, bytes) == (ssize_t)bytes;
  if (file >= 0) close(file);
  if (written) return path;
  remove(path);
  free(path);
  return NULL;
}

static image *read_image(const char *path) {
  FILE *file = fopen(path, "rb");
  if (!file) return NULL;
  long bytes = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  image *read = bytes >= 0 && fseek(file, 0, SEEK_SET) == 0 ? calloc(sizeof *read + (size_t)bytes + 1, 1) : NULL;
  if (read) read->bytes = fread(read->object, 1, (size_t)bytes, file);
  fclose(file);
  return read;
}

const char *nvrtcGetErrorString(int status) { return status ? "the host's compiler failed" : "success"; }

/* Changes with what is compiled in, so that nothing stale comes from the cache. */
int nvrtcVersion(int *major, int *minor) {
  uint32_t hash = 0;
  for (const char *c = built_ins; *c; c++) hash = hash * 31 + (uint8_t)*c;
  for (const char *c = command; *c; c++) hash = hash * 31 + (uint8_t)*c;
  *major = 0;
  *minor = (int)(hash >> 1);
  return 0;
}

/* Device 1 is not among these, so it takes the way through PTX. */
static const int known_architectures[] = {70, 90, 100};

int nvrtcGetNumSupportedArchs(int *count) {
  *count = sizeof known_architectures / sizeof *known_architectures;
  return 0;
}

int nvrtcGetSupportedArchs(int *architectures) {
  memcpy(architectures, known_architectures, sizeof known_architectures);
  return 0;
}

int nvrtcCreateProgram(void **program, const char *source, const char *name, int header_count,
                       const char *const *headers, const char *const *header_names) {
  static const char lead[] = "__global__ void __launch_bounds__";
  const char *declaration = strstr(source, lead);
  char bound[16], entry[128];
  if (!name || header_count || headers || header_names || !declaration ||
      sscanf(declaration + strlen(lead), "(%15[0-9]) %127[^(]", bound, entry) != 2)
    return COMPILATION_FAILED;
  unit *fresh = *program = calloc(1, sizeof *fresh);
  if (!fresh) return COMPILATION_FAILED;
  int length =
      asprintf(&fresh->source, "%s%sextern \"C\" const stand_in_entry entry = entry_of<wick::%s>(wick::%s, %s);\n",
               built_ins, source, entry, entry, bound);
  return length < 0 ? COMPILATION_FAILED : 0;
}

int nvrtcDestroyProgram(void **program) {
  unit *old = *program;
  free(old->source);
  free(old->object);
  free(old->log);
  free(old);
  *program = NULL;
  return 0;
}

int nvrtcCompileProgram(void *program, int count, const char *const *options) {
  enum { SOURCE, OBJECT, LOG, FILES };
  unit *u = program;
  char *paths[FILES] = {temporary_file(u->source, strlen(u->source)), temporary_file("", 0), temporary_file("", 0)};
  char *shell[] = {"sh", "-c", (char *)command, paths[SOURCE], paths[OBJECT], paths[LOG], NULL};
  pid_t child;
  int status = -1;
  if (count > 0 && options && paths[SOURCE] && paths[OBJECT] && paths[LOG] &&
      posix_spawnp(&child, "sh", NULL, NULL, shell, environ) == 0 && waitpid(child, &status, 0) == child) {
    u->object = status == 0 ? read_image(paths[OBJECT]) : NULL;
    u->log = read_image(paths[LOG]);
  }
  for (int i = 0; i < FILES; i++) {
    if (paths[i]) remove(paths[i]);
    free(paths[i]);
  }
  return u->object ? 0 : COMPILATION_FAILED;
}

int nvrtcGetProgramLogSize(void *program, size_t *size) {
  const image *log = ((unit *)program)->log;
  if (log) *size = log->bytes + 1;
  return log ? 0 : COMPILATION_FAILED;
}

int nvrtcGetProgramLog(void *program, char *log) {
  const image *kept = ((unit *)program)->log;
  memcpy(log, kept->object, kept->bytes + 1);
  return 0;
}

int nvrtcGetCUBINSize(void *program, size_t *size) {
  *size = sizeof(image) + ((unit *)program)->object->bytes;
  return 0;
}

int nvrtcGetCUBIN(void *program, char *image) {
  const struct image *object = ((unit *)program)->object;
  memcpy(image, object, sizeof *object + object->bytes);
  return 0;
}

int nvrtcGetPTXSize(void *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }

int nvrtcGetPTX(void *program, char *text) { return nvrtcGetCUBIN(program, text); }
