/* Runs item kernels. */
#include "cpu/cpu.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"

typedef struct item_job {
  wk_item_loop *loop;
  wk_frame frame;
} item_job;

static void run_items(void *context, int64_t first, int64_t end, int worker) {
  (void)worker;
  const item_job *job = context;
  job->loop(&job->frame, first, end);
}

bool wk_cpu_each_item(const wk_launch *launch) {
  const wk_item_loops *loops = launch->kernel->cpu;
  wk_fault fault = {0};
  item_job job;
  job.loop = (*loops)[launch->dtype][wk_cpu_isa];
  job.frame.fault = &fault;
  wk_frame_fill(&job.frame, launch);
  int64_t cost = launch->cost > launch->lanes ? launch->cost : launch->lanes;
  wk_parallel(launch->items, launch->ordered ? INT64_MAX : WK_GRAIN / (cost + 2) + 1, run_items, &job);
  return !fault.raised || wk_fail_fault(&fault);
}
