#include "distributed/mpi.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/library.h"
#include "core/os.h"

/* Open MPI's handles are pointers, and the predefined ones are the addresses of the objects at the end of this list. */
#define MPI(X)                                                                                                         \
  X(int, MPI_Initialized, (int *started))                                                                              \
  X(int, MPI_Init_thread, (int *argc, char ***argv, int wanted, int *provided))                                        \
  X(int, MPI_Finalize, (void))                                                                                         \
  X(int, MPI_Error_string, (int status, char *text, int *length))                                                      \
  X(int, MPI_Comm_set_errhandler, (void *group, void *handler))                                                        \
  X(int, MPI_Comm_rank, (void *group, int *rank))                                                                      \
  X(int, MPI_Comm_size, (void *group, int *size))                                                                      \
  X(int, MPI_Comm_split, (void *group, int colour, int order, void **part))                                            \
  X(int, MPI_Comm_split_type, (void *group, int type, int order, void *info, void **part))                             \
  X(int, MPI_Test, (void **request, int *finished, void *status))                                                      \
  X(int, MPI_Iallgather,                                                                                               \
    (const void *own, int count, void *type, void *all, int each, void *all_type, void *group, void **request))        \
  X(int, MPI_Allreduce, (const void *in, void *out, int count, void *type, void *operation, void *group))              \
  X(int, MPI_Bcast, (void *data, int count, void *type, int root, void *group))                                        \
  X(void, ompi_mpi_comm_world, )                                                                                       \
  X(void, ompi_mpi_errors_return, )                                                                                    \
  X(void, ompi_mpi_info_null, )                                                                                        \
  X(void, ompi_mpi_byte, )                                                                                             \
  X(void, ompi_mpi_int32_t, )                                                                                          \
  X(void, ompi_mpi_int64_t, )                                                                                          \
  X(void, ompi_mpi_float, )                                                                                            \
  X(void, ompi_mpi_double, )                                                                                           \
  X(void, ompi_mpi_op_sum, )                                                                                           \
  X(void, ompi_mpi_op_prod, )                                                                                          \
  X(void, ompi_mpi_op_max, )                                                                                           \
  X(void, ompi_mpi_op_min, )

WK_LIBRARY(mpi, MPI, .title = "Open MPI", .files = {"libmpi.so.40"}, .package = "openmpi-bin")

enum { MPI_THREAD_FUNNELED = 1, MPI_COMM_TYPE_SHARED = 0, MPI_MAX_ERROR_STRING = 256 };
#define MPI_IN_PLACE ((void *)1)

/* MPI counts in ints, and takes working memory in proportion to a message. */
enum { LARGEST_MESSAGE = 32 << 20 };
enum { SPIN_NANOSECONDS = 20000, LONGEST_NAP_NANOSECONDS = 1000000 };

static wk_world world;
static wk_intent *intents; /* one for each rank */

static bool check(int status) {
  if (status == 0) return true;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length;
  mpi.MPI_Error_string(status, text, &length);
  return wk_fail(WK_RUNTIME_ERROR, "Open MPI reports \"%s\"", text);
}

/* A rank's children inherit what mpirun told it, and Open MPI aborts the second process that claims to be a rank. */
#define RANK_IS_TAKEN "WICK_RANK_IS_TAKEN"

bool wk_mpi_open(void) {
  if (getenv(RANK_IS_TAKEN))
    return wk_fail(WK_RUNTIME_ERROR, "This process was started by a rank, and cannot take its place" WK_HINT
                                     "to make it a world of one, start it without OMPI_COMM_WORLD_SIZE");
  /* A transfer spins, and may be on the processor that the other rank's end of it is waiting for. */
  wk_os_default_variable("OMPI_MCA_mpi_yield_when_idle", "1");
  return wk_library_open(&mpi_library, "A job of several ranks");
}

bool wk_mpi_start(wk_world *joined, int *sharers) {
  void *all = mpi.ompi_mpi_comm_world, *machine, *neighbours;
  int started = 0, provided;
  if (!check(mpi.MPI_Initialized(&started))) return false;
  if (started)
    return wk_fail(WK_RUNTIME_ERROR, "Another part of this program has started MPI, and wick cannot share it");
  wk_os_default_variable(RANK_IS_TAKEN, "1");
  bool ok = check(mpi.MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided)) &&
            check(mpi.MPI_Comm_set_errhandler(all, mpi.ompi_mpi_errors_return)) &&
            check(mpi.MPI_Comm_rank(all, &world.rank)) && check(mpi.MPI_Comm_size(all, &world.size)) &&
            check(mpi.MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, mpi.ompi_mpi_info_null, &machine)) &&
            check(mpi.MPI_Comm_rank(machine, &world.local_rank)) &&
            check(mpi.MPI_Comm_split(machine, wk_os_first_processor(), 0, &neighbours)) &&
            check(mpi.MPI_Comm_size(neighbours, sharers));
  *joined = world;
  return ok && (intents = wk_malloc((size_t)world.size * sizeof *intents));
}

void wk_mpi_stop(void) { mpi.MPI_Finalize(); }

/* The hash is FNV-1a. */
wk_intent wk_intent_of(const char *phrase) {
  wk_intent intent = {.hash = 0xCBF29CE484222325};
  for (const char *at = phrase; *at; at++) intent.hash = (intent.hash ^ (unsigned char)*at) * 0x100000001B3;
  if (snprintf(intent.text, sizeof intent.text, "%s", phrase) >= (int)sizeof intent.text)
    snprintf(intent.text + sizeof intent.text - sizeof "...", sizeof "...", "...");
  return intent;
}

/* MPI's own wait spins, which would take a processor from the rank that is awaited, or from this one's backward. */
static bool await(void *request) {
  for (int64_t start = wk_os_nanoseconds();;) {
    int finished = 0;
    if (!check(mpi.MPI_Test(&request, &finished, NULL))) return false;
    if (finished) return true;
    int64_t waited = wk_os_nanoseconds() - start;
    if (waited > SPIN_NANOSECONDS)
      wk_os_sleep(waited / 16 < LONGEST_NAP_NANOSECONDS ? waited / 16 : LONGEST_NAP_NANOSECONDS);
  }
}

bool wk_mpi_agree(const wk_intent *intent, bool *agreed) {
  void *request, *byte = mpi.ompi_mpi_byte;
  int size = sizeof *intent, other = 0;
  if (!check(mpi.MPI_Iallgather(intent, size, byte, intents, size, byte, mpi.ompi_mpi_comm_world, &request)) ||
      !await(request))
    return false;
  while (other < world.size && intents[other].hash == intent->hash) other++;
  *agreed = other == world.size;
  if (!*agreed)
    wk_fail(WK_RUNTIME_ERROR,
            "Rank %d %s, but rank %d %s" WK_HINT "every rank must make the same collective calls, in the same order",
            world.rank, intent->text, other, intents[other].text);
  return true;
}

static size_t next_message(size_t bytes_left) { return bytes_left < LARGEST_MESSAGE ? bytes_left : LARGEST_MESSAGE; }

static bool broadcast(char *data, size_t bytes, int root) {
  for (size_t at = 0; at < bytes; at += LARGEST_MESSAGE)
    if (!check(
            mpi.MPI_Bcast(data + at, (int)next_message(bytes - at), mpi.ompi_mpi_byte, root, mpi.ompi_mpi_comm_world)))
      return false;
  return true;
}

static bool gather(char *data, size_t bytes_each) {
  for (int rank = 0; rank < world.size; rank++)
    if (!broadcast(data + (size_t)rank * bytes_each, bytes_each, rank)) return false;
  return true;
}

static bool reduce(char *data, size_t bytes, wk_dtype dtype, wk_collective_kind kind) {
  void *types[WK_DTYPE_COUNT] = {[WK_INT32] = mpi.ompi_mpi_int32_t,
                                 [WK_INT64] = mpi.ompi_mpi_int64_t,
                                 [WK_FLOAT32] = mpi.ompi_mpi_float,
                                 [WK_FLOAT64] = mpi.ompi_mpi_double};
  void *operations[] = {[WK_ALL_SUM] = mpi.ompi_mpi_op_sum,
                        [WK_ALL_PRODUCT] = mpi.ompi_mpi_op_prod,
                        [WK_ALL_MAX] = mpi.ompi_mpi_op_max,
                        [WK_ALL_MIN] = mpi.ompi_mpi_op_min};
  for (size_t at = 0; at < bytes; at += LARGEST_MESSAGE) {
    int count = (int)next_message(bytes - at) / wk_dtypes[dtype].size;
    if (!check(
            mpi.MPI_Allreduce(MPI_IN_PLACE, data + at, count, types[dtype], operations[kind], mpi.ompi_mpi_comm_world)))
      return false;
  }
  return true;
}

bool wk_mpi_run(const wk_collective *collective) {
  char *data = wk_data(collective->buffer);
  size_t bytes = wk_collective_bytes(collective);
  switch (collective->kind) {
    case WK_BROADCAST: return broadcast(data, bytes, collective->root);
    case WK_ALL_GATHER: return gather(data, bytes / (size_t)world.size);
    default: return reduce(data, bytes, collective->buffer->dtype, collective->kind);
  }
}
