/* Loads and runs kernels. Blocks and threads go last to first, so that code which counts on the cpu's order fails.

   A fiber runs one thread after another, until one of them stops at a barrier and the next needs a fiber of its own.
   So a kernel with no barriers pays for no switching. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "machine.h"
#include "stand_in.h"

enum { WARP = 32, MOST_THREADS = 1024, MOST_BLOCKS_Y = 65535, ARGUMENT_BYTES = 4096, STACK_BYTES = 1 << 18 };

/* What ends a launch, besides the signals. */
enum { RACE = -1 };

typedef struct kernel {
  void *object;
  const stand_in_entry *entry;
  int device;
  char name[128];
  struct kernel *next;
} kernel;

typedef struct launch {
  const kernel *code;
  stand_in_place blocks, threads;
  uint64_t arguments[ARGUMENT_BYTES / sizeof(uint64_t)];
} launch;

typedef struct barrier {
  unsigned arrived, rounds;
} barrier;

/* For __builtin_setjmp, which unlike swapcontext makes no system call. */
typedef void *resume_point[5];

typedef struct fiber {
  resume_point resume;
  void *stack;
  unsigned thread;
  const barrier *awaited; /* NULL while it has no thread */
  unsigned round;
} fiber;

static void synchronize(void);
static unsigned shuffle(unsigned value, unsigned lane_mask);
static void watch(const void *address, unsigned long bytes, int writes);

static stand_in_machine machine = {.synchronize = synchronize, .shuffle = shuffle, .access = watch};
static const launch *running;
static unsigned unstarted;
static fiber fibers[MOST_THREADS], *current;
static resume_point scheduler;
static barrier block_barrier, warp_barriers[MOST_THREADS / WARP];
static sigjmp_buf on_fault;

__attribute__((noinline)) static void jump(void *to) { __builtin_longjmp(to, 1); }

static void save_and_call(resume_point from, void (*leave)(void *), void *argument) {
  if (!__builtin_setjmp(from)) leave(argument);
}

/* Called blind, or the compiler would keep values in registers that it can see save_and_call leave alone. */
static void (*volatile const suspend)(resume_point, void (*)(void *), void *) = save_and_call;

static void yield(void) { suspend(current->resume, jump, (void *)scheduler); }

static void become(unsigned thread) {
  machine.thread = (stand_in_place){thread % machine.threads.x, thread / machine.threads.x};
}

static void run_threads(void) {
  for (;; yield()) {
    while (unstarted > 0) {
      become(current->thread = --unstarted);
      running->code->entry->run(running->arguments);
    }
  }
}

static void start_fiber(void *argument) {
  static ucontext_t context;
  fiber *fresh = argument;
  fresh->stack = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = fresh->stack, .ss_size = STACK_BYTES};
  makecontext(&context, run_threads, 0);
  setcontext(&context);
}

static void resume(fiber *next) {
  current = next;
  if (next->stack)
    suspend(scheduler, jump, (void *)next->resume);
  else
    suspend(scheduler, start_fiber, next);
}

static void wait_at(barrier *b, unsigned members) {
  if (++b->arrived == members) {
    *b = (barrier){0, b->rounds + 1};
    return;
  }
  current->awaited = b;
  current->round = b->rounds;
  yield();
  current->awaited = NULL;
  become(current->thread);
}

static void synchronize(void) { wait_at(&block_barrier, machine.threads.x * machine.threads.y); }

/* A thread may be one shuffle ahead of the rest of its warp, so there are two sets of values. */
static unsigned shuffle(unsigned value, unsigned lane_mask) {
  static unsigned offers[2][MOST_THREADS];
  unsigned thread = current->thread, *offered = offers[warp_barriers[thread / WARP].rounds % 2];
  offered[thread] = value;
  wait_at(&warp_barriers[thread / WARP], WARP);
  return offered[thread ^ lane_mask];
}

static bool lies_in(const void *address, const void *start, size_t bytes) {
  return (uintptr_t)address - (uintptr_t)start < bytes;
}

static void watch(const void *address, unsigned long bytes, int writes) {
  if (lies_in(address, current->stack, STACK_BYTES) || lies_in(address, &machine, sizeof machine) ||
      lies_in(address, running, offsetof(launch, arguments) + running->code->entry->argument_bytes))
    return;
  actor now = {machine.block.y * machine.blocks.x + machine.block.x + 1, current->thread, block_barrier.rounds};
  if (is_race(address, bytes, writes, now)) siglongjmp(on_fault, RACE);
}

/* False if threads are left at a barrier that the others never reach. */
static bool run_block(void) {
  int used = 0;
  for (unstarted = machine.threads.x * machine.threads.y; unstarted > 0; used++) resume(&fibers[used]);
  for (bool waiting = true; waiting;) {
    bool moved = waiting = false;
    for (fiber *f = fibers; f < fibers + used; f++) {
      if (f->awaited && f->awaited->rounds != f->round) {
        resume(f);
        moved = true;
      }
      waiting |= f->awaited != NULL;
    }
    if (waiting && !moved) return false;
  }
  return true;
}

static bool run_blocks(void) {
  for (machine.block.y = machine.blocks.y; machine.block.y-- > 0;)
    for (machine.block.x = machine.blocks.x; machine.block.x-- > 0;)
      if (!run_block()) return false;
  return true;
}

static void abandon_fibers(void) {
  for (fiber *f = fibers; f < fibers + MOST_THREADS && f->stack; f++) {
    munmap(f->stack, STACK_BYTES);
    *f = (fiber){0};
  }
  block_barrier = (barrier){0};
  memset(warp_barriers, 0, sizeof warp_barriers);
}

static void catch_fault(int signal) { siglongjmp(on_fault, signal); }

/* A stray or misaligned access fails the device, as on a card, and leaves the process to report it. */
static int run_launch(void *payload) {
  enum { SIGNALS = 4 };
  static const int signals[SIGNALS] = {SIGSEGV, SIGILL, SIGTRAP, SIGFPE};
  static struct sigaction handlers[SIGNALS];
  running = payload;
  watch_new_launch();
  machine.blocks = running->blocks;
  machine.threads = running->threads;
  for (int i = 0; i < SIGNALS; i++)
    sigaction(signals[i], &(struct sigaction){.sa_handler = catch_fault, .sa_flags = SA_NODEFER}, &handlers[i]);
  const char *problem = NULL;
  switch (sigsetjmp(on_fault, 0)) {
    case 0: problem = run_blocks() ? NULL : "left threads at a barrier"; break;
    case SIGSEGV: problem = "touched memory that is not its device's"; break;
    case RACE: problem = "has a thread that reads what another writes"; break;
    case SIGFPE: problem = "divided by zero"; break;
    default: problem = "made a misaligned access";
  }
  for (int i = 0; i < SIGNALS; i++) sigaction(signals[i], &handlers[i], NULL);
  if (!problem) return 0;
  fprintf(stderr, "stand-in: %s %s\n", running->code->name, problem);
  abandon_fibers();
  return ILLEGAL_ADDRESS;
}

/* A module holds one kernel, and is its own function. */
int cuModuleLoadData(void **module, const void *image) {
  LOCKED;
  static kernel *kernels;
  const struct image *code = image;
  if (current_device() < 0) return INVALID_CONTEXT;
  char *path = temporary_file(code->object, code->bytes);
  void *object = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  if (path) remove(path);
  free(path);
  kernel *loaded = object ? malloc(sizeof *loaded) : NULL;
  if (!loaded) return INVALID_IMAGE;
  *(const stand_in_machine **)dlsym(object, "machine") = &machine;
  *loaded = (kernel){.object = object, .device = current_device(), .next = kernels};
  *module = kernels = loaded;
  return 0;
}

int cuModuleGetFunction(void **function, void *module, const char *name) {
  kernel *loaded = *function = module;
  snprintf(loaded->name, sizeof loaded->name, "%s", name);
  loaded->entry = dlsym(loaded->object, "entry");
  return loaded->entry && dlsym(loaded->object, name) ? 0 : NOT_FOUND;
}

int cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters,
                   void **extra) {
  launch queued = {function, {grid_x, grid_y}, {block_x, block_y}, {0}};
  const stand_in_entry *entry = queued.code->entry;
  if (queued.code->device != current_device()) return INVALID_HANDLE;
  if (grid_x < 1 || grid_x > INT32_MAX || grid_y < 1 || grid_y > MOST_BLOCKS_Y || grid_z != 1 || block_z != 1 ||
      block_x * block_y < 1 || block_x * block_y > entry->most_threads || entry->argument_bytes > ARGUMENT_BYTES ||
      shared_bytes || extra)
    return INVALID_VALUE;
  memcpy(queued.arguments, parameters[0], entry->argument_bytes);
  return enqueue(stream, run_launch, &queued, offsetof(launch, arguments) + entry->argument_bytes);
}
