/* Chooses a method for a problem of convolution, and shares its work among threads. */
#include "core/workspace.h"
#include "cpu/conv.h"
#include "cpu/kernel.h"
#include "cpu/pool.h"
#include "cpu/products.h"

enum { CHUNK_FLOATS = 64 * 1024 }; /* staged images that stay in a core's cache until they are used */

typedef struct job {
  wk_conv conv;
  const wk_conv_method *method;
  int threads;
  int64_t chunk;          /* images that are staged together */
  bool by_images;         /* each thread takes whole chunks, rather than all sharing each one */
  float *spaces, *staged; /* a slot for each thread, though those that share a chunk stage it in the first */
  int64_t slot_floats;    /* of `staged` */
  int64_t staged_floats;  /* of a slot's inputs, which the output's gradients may follow */
  /* Only for a weight's gradient, which each thread sums apart so that the order of addition is fixed: */
  wk_conv grad; /* stages the output's gradient */
  wk_floats sums;
  int64_t sum_floats;
} job;

/* A chunk that is being worked on. Its tasks are each block of units with each slice of the panels. */
typedef struct chunk {
  const job *job;
  int64_t first_image, images, blocks, slices;
  float *staged;
} chunk;

static void share(bool threaded, int64_t count, wk_task *task, void *context) {
  if (threaded)
    wk_parallel(count, 1, task, context);
  else
    task(context, 0, count, 0);
}

static void stage_rows(const chunk *c, const wk_conv *conv, float *staged, wk_span parts) {
  int64_t rows = c->images * conv->padded[0] * conv->padded[1], threads = c->job->threads;
  wk_conv_stage(conv, staged, c->first_image, rows * parts.first / threads,
                rows * (parts.first + parts.count) / threads);
}

static void stage(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const chunk *c = context;
  const job *j = c->job;
  stage_rows(c, &j->conv, c->staged, (wk_span){first, end - first});
  if (j->sums.data) stage_rows(c, &j->grad, c->staged + j->staged_floats, (wk_span){first, end - first});
}

static wk_conv_task task_at(const chunk *c, int64_t index, int slot) {
  const wk_conv *conv = &c->job->conv;
  int64_t block = index % c->blocks, slice = index / c->blocks, units = c->images * conv->units;
  int64_t bands = wk_pieces(units, conv->band), first = bands * block / c->blocks * conv->band;
  return (wk_conv_task){.staged = c->staged,
                        .first_image = c->first_image,
                        .first = first,
                        .count = wk_least(units, bands * (block + 1) / c->blocks * conv->band) - first,
                        .panel = conv->panels * slice / c->slices,
                        .end_panel = conv->panels * (slice + 1) / c->slices,
                        .space = c->job->spaces + slot * conv->space_floats};
}

static void run_task(const void *context, int64_t index, int slot) {
  const chunk *c = context;
  const job *j = c->job;
  wk_conv_task task = task_at(c, index, slot);
  if (task.count <= 0) return;
  if (j->sums.data)
    j->method->add_weight_grad(&j->conv, &task,
                               (wk_floats){c->staged + j->staged_floats + task.first * j->grad.pitch, j->grad.pitch, 1},
                               (wk_floats){j->sums.data + slot * j->sum_floats, j->sums.row_stride, 1});
  else
    j->method->run(&j->conv, &task);
}

/* Pieces of work, of which each slot has an equal share. */
typedef struct deal {
  const job *job;
  void (*run)(const void *context, int64_t index, int slot);
  const void *context;
  int64_t count;
  _Atomic int64_t taken[WK_MAX_THREADS]; /* of each share */
} deal;

/* A slot that has finished its share helps with the others', unless each has its own sums. */
static void take_shares(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  deal *d = context;
  int threads = d->job->threads;
  for (int slot = (int)first; slot < end; slot++) {
    for (int i = 0; i < (d->job->sums.data ? 1 : threads); i++) {
      int owner = (slot + i) % threads;
      int64_t start = d->count * owner / threads, stop = d->count * (owner + 1) / threads;
      for (int64_t index = start + d->taken[owner]++; index < stop; index = start + d->taken[owner]++)
        d->run(d->context, index, slot);
    }
  }
}

static void deal_out(const job *j, int64_t count, void (*run)(const void *, int64_t, int), const void *context) {
  wk_parallel(j->threads, 1, take_shares, &(deal){.job = j, run, context, count});
}

static void run_chunk(const void *context, int64_t index, int slot) {
  const job *j = context;
  const wk_conv *conv = &j->conv;
  int64_t first_image = index * j->chunk, images = wk_least(j->chunk, conv->batch - first_image);
  chunk c = {
      j, first_image, images, wk_pieces(images * conv->units, conv->block), 1, j->staged + slot * j->slot_floats};
  share(!j->by_images, j->threads, stage, &c);
  if (j->by_images) {
    for (int64_t block = 0; block < c.blocks; block++) run_task(&c, block, slot);
    return;
  }
  if (c.blocks % j->threads && c.blocks < (int64_t)4 * j->threads)
    c.slices = wk_common_divisor(conv->panels, j->threads);
  c.blocks = wk_round_up(c.blocks, j->threads / c.slices);
  deal_out(j, c.blocks * c.slices, run_task, &c);
}

static void measure(wk_conv *conv) {
  conv->taps = conv->pixels = 1;
  conv->band = WK_GEMM_ROWS;
  conv->pitch = conv->groups * conv->depth;
  for (int a = 0; a < WK_AXES; a++) {
    wk_axis *axis = &conv->axis[a];
    /* With one tap, what the stride skips need not be staged. */
    if (axis->kernel == 1 && !axis->padding && axis->stride > 1) {
      conv->in.strides[a] *= axis->stride;
      *axis = (wk_axis){axis->count, axis->count, 1, 1, 0, 1};
    }
    conv->padded[a] = (axis->count - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
    conv->taps *= axis->kernel;
    conv->pixels *= axis->count;
  }
}

static double plan_method(wk_conv *conv, const wk_conv_method *method) {
  method->plan(conv);
  return method->cost ? wk_conv_moving_cost(conv) + (double)conv->batch * method->cost(conv) : 0;
}

static double choose_method(job *j, bool may_transform) {
  measure(&j->conv);
  wk_conv transformed = j->conv;
  transformed.tile = may_transform ? wk_winograd_tile(&transformed) : 0;
  j->method = j->conv.quantized.blocks         ? &wk_conv_quantized
              : wk_conv_is_depthwise(&j->conv) ? &wk_conv_depthwise
                                               : &wk_conv_direct;
  double cost = plan_method(&j->conv, j->method);
  double transformed_cost = transformed.tile ? plan_method(&transformed, &wk_conv_winograd) : cost;
  if (transformed_cost >= cost) return cost;
  j->conv = transformed;
  j->method = &wk_conv_winograd;
  return transformed_cost;
}

/* Plans the job's problem, divides it, and returns its cost. */
static double plan(job *j, bool may_transform) {
  wk_conv *conv = &j->conv;
  double cost = choose_method(j, may_transform);
  /* Moving an element takes about as long as 32 multiplications. */
  double work = (double)(conv->batch * conv->pixels) * (double)(conv->panels * conv->panel_width) *
                (double)(conv->taps * conv->depth + 32);
  j->threads = (int)fmin(wk_thread_count(), work / WK_PRODUCT_GRAIN + 1);
  int64_t least = wk_pieces(2 * conv->block, conv->units), cached = CHUNK_FLOATS / wk_conv_staged_floats(conv);
  int64_t rounds = wk_pieces(conv->batch, wk_most(cached, least) * j->threads);
  j->chunk = wk_pieces(conv->batch, rounds * j->threads);
  int64_t chunks = wk_pieces(conv->batch, j->chunk), spare = wk_round_up(chunks, j->threads) * j->chunk - conv->batch;
  j->by_images = j->threads == 1 || (2 * j->chunk >= least && 8 * spare <= conv->batch);
  if (!j->by_images) j->chunk = wk_pieces(conv->batch, rounds);
  j->staged_floats = wk_round_up(j->chunk * wk_conv_staged_floats(conv) + WK_CONV_LINE, WK_CONV_LINE);
  conv->space_floats = wk_round_up(conv->space_floats, WK_CONV_LINE);
  return cost;
}

static bool list_patch(wk_conv *conv) {
  int64_t steps[WK_AXES], *offsets = wk_working_memory(conv->taps * conv->depth * (int64_t)sizeof *offsets);
  conv->patch = offsets;
  wk_conv_steps(conv, true, steps);
  for (int64_t tap = 0; offsets && tap < conv->taps; tap++) {
    int64_t first = wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, steps);
    for (int64_t c = 0; c < conv->depth; c++) *offsets++ = first + c;
  }
  return conv->patch;
}

static bool run_job(job *j) {
  if (j->method == &wk_conv_direct && !list_patch(&j->conv)) return false;
  int64_t grad_floats = j->sums.data ? j->chunk * wk_conv_staged_floats(&j->grad) + WK_CONV_LINE : 0;
  j->slot_floats = j->staged_floats + wk_round_up(grad_floats, WK_CONV_LINE);
  j->spaces = wk_conv_floats(j->threads * j->conv.space_floats);
  j->staged = wk_conv_floats((j->by_images ? j->threads : 1) * j->slot_floats);
  if (!j->spaces || !j->staged) return false;
  int64_t chunks = wk_pieces(j->conv.batch, j->chunk);
  if (j->by_images && j->threads > 1)
    deal_out(j, chunks, run_chunk, j);
  else
    for (int64_t index = 0; index < chunks; index++) run_chunk(j, index, 0);
  return true;
}

static void pack_panels(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const job *j = context;
  for (int64_t panel = first; panel < end; panel++)
    j->method->pack(&j->conv, panel, j->conv.packed + panel * j->conv.panel_floats);
}

static void pack_weight(void *context, void *to) {
  job *j = context;
  j->conv.packed = to;
  share(j->threads > 1, j->conv.panels, pack_panels, j);
}

static bool convolve_staged(job *j, wk_storage *weights) {
  const wk_conv *conv = &j->conv;
  const wk_images *w = &conv->weight;
  int64_t floats = conv->panels * conv->panel_floats;
  wk_packing_order order = {
      .key = {{(intptr_t)w->data, w->batch_stride, w->channel_stride, w->strides[0], w->strides[1], w->strides[2],
               conv->axis[0].kernel, conv->axis[1].kernel, conv->axis[2].kernel, conv->groups, conv->depth, conv->width,
               conv->weight_group_stride, conv->paired ? -1 : conv->tile}},
      .bytes = floats * (int64_t)sizeof(float),
      .pack = pack_weight,
      .context = j};
  wk_scope scope = wk_scope_open();
  struct wk_packings *packings = wk_borrow_packing(weights, &order);
  j->conv.packed = order.packed ? order.packed : wk_conv_floats(floats);
  if (j->conv.packed && !order.packed) pack_weight(j, j->conv.packed);
  bool done = j->conv.packed && run_job(j);
  wk_return_packed(weights, packings);
  wk_scope_close(scope, NULL);
  return done;
}

static bool convolve_by_quickest(const wk_conv *problem, wk_storage *weights, bool may_transform) {
  _Atomic bool spoiled = false;
  job j = {.conv = *problem};
  j.conv.spoiled = &spoiled;
  double staged_cost = plan(&j, may_transform);
  if (!problem->paired && wk_planes_cost(problem) < staged_cost) return wk_conv_run_planes(problem);
  return convolve_staged(&j, weights) && (!spoiled || convolve_by_quickest(problem, weights, false));
}

bool wk_conv_run(const wk_conv *problem, wk_storage *weights) {
  return convolve_by_quickest(problem, weights, !problem->paired);
}

bool wk_conv_run_quantized(const wk_conv *problem) {
  job j = {.conv = *problem};
  plan(&j, false);
  wk_scope scope = wk_scope_open();
  bool done = run_job(&j);
  wk_scope_close(scope, NULL);
  return done;
}

enum { FILTERS = 16 }; /* that are stored together */

static void store_weight_grad(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const job *j = context;
  const wk_conv *conv = &j->conv;
  const wk_images *weight = &conv->weight;
  for (int64_t filter = first * FILTERS; filter < end * FILTERS; filter += FILTERS) {
    int64_t count = wk_least(FILTERS, conv->groups * conv->width - filter);
    wk_floats sums = {j->sums.data + filter, j->sums.row_stride, 1};
    for (int slot = 1; slot < j->threads; slot++)
      wk_add_floats(sums, (wk_floats){sums.data + slot * j->sum_floats, sums.row_stride, 1}, conv->taps * conv->depth,
                    count);
    for (int64_t tap = 0; tap < conv->taps; tap++, sums.data += conv->depth * sums.row_stride) {
      float *to = weight->data + filter * weight->batch_stride +
                  wk_box_offset(tap, conv->axis[1].kernel, conv->axis[2].kernel, weight->strides);
      wk_copy_floats((wk_floats){to, weight->channel_stride, weight->batch_stride}, sums, conv->depth, count);
    }
  }
}

static void clear_sums(void *context, int64_t first, int64_t end, WK_UNUSED int worker) {
  const job *j = context;
  wk_clear_floats(j->sums.data + first * j->sum_floats, (end - first) * j->sum_floats);
}

bool wk_conv_run_weight_grad(const wk_conv *problem) {
  job j = {.conv = *problem};
  plan(&j, false);
  const wk_conv *conv = &j.conv;
  int64_t filters = conv->groups * conv->width;
  j.grad = (wk_conv){.groups = 1, .depth = filters, .in = conv->out};
  /* It has no padding, so evenly spaced pixels are staged as one row. */
  bool is_one_row = wk_conv_even_run(conv, &conv->out) == conv->pixels;
  for (int a = 0; a < WK_AXES; a++) {
    int64_t count = !is_one_row ? conv->axis[a].count : a == WK_AXES - 1 ? conv->pixels : 1;
    j.grad.axis[a] = (wk_axis){count, count, 1, 1, 0, 1};
  }
  measure(&j.grad);
  j.sums = (wk_floats){NULL, wk_odd_lines(filters), 1};
  j.sum_floats = conv->taps * conv->depth * j.sums.row_stride;
  wk_scope scope = wk_scope_open();
  j.sums.data = wk_conv_floats(j.threads * j.sum_floats);
  if (j.sums.data) share(j.threads > 1, j.threads, clear_sums, &j);
  bool done = j.sums.data && run_job(&j);
  if (done) share(j.threads > 1, wk_pieces(filters, FILTERS), store_weight_grad, &j);
  wk_scope_close(scope, NULL);
  return done;
}
