/* NCCL between processes of one machine, through files whose names start with the id. A rank sends its part at once, so
   that no other waits for work that this one is holding back. It takes in theirs as late as its stream allows. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "stand_in.h"

enum { SYSTEM_ERROR = 2, INVALID_ARGUMENT = 4, PATH_BYTES = 192, PATIENCE_MILLISECONDS = 60000 };

typedef struct group {
  wk_nccl_id id;
  int device, ranks, rank, calls;
} group;

typedef struct exchange {
  enum { REDUCE, BROADCAST, GATHER } kind;
  int type, operation, root;
  size_t count, bytes;
  char *out;
  group group; /* as it was at this call */
} exchange;

static const size_t sizes[] = {[ncclUint8] = 1, [ncclInt32] = 4, [ncclInt64] = 8, [ncclFloat32] = 4, [ncclFloat64] = 8};

const char *ncclGetErrorString(int status) { return status == SYSTEM_ERROR ? "system error" : "invalid argument"; }

int ncclGetUniqueId(wk_nccl_id *id) {
  char *path = temporary_file("", 0);
  bool ok = path && remove(path) == 0 && snprintf(id->bytes, sizeof id->bytes, "%s", path) < (int)sizeof id->bytes;
  free(path);
  return ok ? 0 : SYSTEM_ERROR;
}

int ncclCommInitRank(void **communicator, int ranks, wk_nccl_id id, int rank) {
  static group only;
  if (only.ranks || current_device() < 0 || rank < 0 || rank >= ranks) return INVALID_ARGUMENT;
  only = (group){id, current_device(), ranks, rank, 0};
  *communicator = &only;
  return 0;
}

static const char *path_of(char *path, const group *g, int from, int to) {
  snprintf(path, PATH_BYTES, "%s-%d-%d-%d", g->id.bytes, g->calls, from, to);
  return path;
}

static bool send_to_all(const exchange *e, const void *in) {
  bool ok = true;
  expose_device(e->group.device);
  for (int to = 0; ok && to < e->group.ranks; to++) {
    char path[PATH_BYTES], *draft = temporary_file(in, e->bytes);
    ok = draft && rename(draft, path_of(path, &e->group, e->group.rank, to)) == 0;
    free(draft);
  }
  expose_device(-1);
  return ok;
}

static bool receive(const exchange *e, int from, void *part) {
  char path[PATH_BYTES];
  path_of(path, &e->group, from, e->group.rank);
  for (int waited = 0; waited < PATIENCE_MILLISECONDS && access(path, F_OK) != 0; waited++) usleep(1000);
  FILE *file = fopen(path, "rb");
  if (!file) return false;
  bool whole = fread(part, 1, e->bytes, file) == e->bytes && fgetc(file) == EOF;
  fclose(file);
  return remove(path) == 0 && whole;
}

#define COMBINE(T)                                                                                                     \
  for (size_t i = 0; i < e->count; i++) {                                                                              \
    T *a = (T *)e->out + i, b = ((const T *)part)[i];                                                                  \
    *a = operation == ncclSum ? *a + b : operation == ncclProd ? *a * b : (operation == ncclMax) == (*a > b) ? *a : b; \
  }

static void combine(const exchange *e, const void *part) {
  int operation = e->operation;
  if (e->type == ncclInt32) COMBINE(int32_t)
  if (e->type == ncclInt64) COMBINE(int64_t)
  if (e->type == ncclFloat32) COMBINE(float)
  if (e->type == ncclFloat64) COMBINE(double)
}

static int take_in(void *payload) {
  const exchange *e = payload;
  void *part = malloc(e->bytes);
  int from = 0;
  for (; part && from < e->group.ranks && receive(e, from, part); from++) {
    if (e->kind == GATHER)
      memcpy(e->out + (size_t)from * e->bytes, part, e->bytes);
    else if (from == e->root)
      memcpy(e->out, part, e->bytes);
    else if (e->kind == REDUCE)
      combine(e, part);
  }
  free(part);
  return from == e->group.ranks ? 0 : INVALID_VALUE;
}

static int start(exchange e, const void *in, group *g, void *stream) {
  LOCKED;
  g->calls++;
  e.group = *g;
  e.bytes = e.count * sizes[e.type];
  size_t out_bytes = e.bytes * (e.kind == GATHER ? (size_t)g->ranks : 1);
  if (current_device() != g->device || !device_owns(g->device, in, e.bytes) ||
      !device_owns(g->device, e.out, out_bytes))
    return INVALID_ARGUMENT;
  bool ok = cuStreamSynchronize(stream) == 0 && send_to_all(&e, in) && enqueue(stream, take_in, &e, sizeof e) == 0;
  return ok ? 0 : SYSTEM_ERROR;
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int operation, void *communicator, void *stream) {
  return start((exchange){REDUCE, type, operation, .count = count, .out = out}, in, communicator, stream);
}

int ncclBroadcast(const void *in, void *out, size_t count, int type, int root, void *communicator, void *stream) {
  return start((exchange){BROADCAST, type, .root = root, .count = count, .out = out}, in, communicator, stream);
}

int ncclAllGather(const void *in, void *out, size_t count_each, int type, void *communicator, void *stream) {
  return start((exchange){GATHER, type, .count = count_each, .out = out}, in, communicator, stream);
}
