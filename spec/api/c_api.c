/* wick/wick.h. The argument is a folder for files. */
#define _POSIX_C_SOURCE 200809L
#include <dlpack/dlpack.h>
#include <time.h>

#include "check.h"

static const char *folder;

static void release_all(wk_tensor *const *tensors, size_t count) {
  for (size_t i = 0; i < count; i++) wk_tensor_release(tensors[i]);
}

#define RELEASE(...) release_all((wk_tensor *[]){__VA_ARGS__}, sizeof((wk_tensor *[]){__VA_ARGS__}) / sizeof(void *))

static wk_tensor *two_by_three(void) {
  return wk_tensor_create(WK_FLOAT32, 2, (int64_t[]){2, 3}, (float[]){1, 2, 3, 6, 5, 4});
}

static wk_tensor *ones(int64_t rows, int64_t columns) { return WK_EVAL("ones", wk_arg_int(rows), wk_arg_int(columns)); }

static void takes_memory_from_the_host(void) {
  int64_t before = live_bytes;
  wk_tensor *large = ones(1024, 1024);
  CHECK(live_bytes - before >= 4 << 20);
  FAILS(WK_EVAL("neg", T(NULL)), WK_VALUE_ERROR, "a NULL tensor");
  RELEASE(large);
  FAILS(wk_set_allocator(counting_allocate, counting_free, NULL), WK_RUNTIME_ERROR, "before all else");
}

static void describes_a_tensor(void) {
  wk_tensor *x = two_by_three(), *t = WK_EVAL("t", T(x));
  CHECK(wk_tensor_ndim(t) == 2 && wk_tensor_numel(t) == 6 && wk_tensor_dtype(t) == WK_FLOAT32);
  CHECK(wk_tensor_sizes(t)[0] == 3 && wk_tensor_strides(t)[0] == 1 && wk_tensor_strides(t)[1] == 3);
  CHECK(strcmp(wk_tensor_device_type(t), "cpu") == 0 && wk_tensor_device_index(t) == -1);
  CHECK(((const float *)wk_tensor_const_data(x))[3] == 6);
  CHECK(wk_tensor_write(t, WK_INT16, (int16_t[]){1, 2, 3, 4, 5, 6}, 6));
  VALUES(x, 1, 3, 5, 2, 4, 6);
  VALUES(wk_tensor_create(WK_INT8, 0, NULL, NULL), 0);
  RELEASE(t);
}

static void refuses_bad_input(void) {
  wk_tensor *x = two_by_three(), *meta = wk_tensor_to(x, "meta", WK_FLOAT16);
  float values[6];
  FAILS(wk_tensor_create(WK_FLOAT32, 1, (int64_t[]){-1}, NULL), WK_VALUE_ERROR, "negative");
  FAILS(wk_tensor_create(WK_FLOAT32, 2, (int64_t[]){INT64_MAX, 2}, values), WK_VALUE_ERROR, "too large");
  FAILS(wk_tensor_create(WK_FLOAT32, -1, NULL, NULL), WK_VALUE_ERROR, "-1");
  FAILS(wk_tensor_create((wk_dtype)99, 0, NULL, NULL), WK_TYPE_ERROR, "99");
  FAILS(wk_tensor_read(x, WK_FLOAT32, values, 5), WK_SHAPE_ERROR, "Expected 6 values");
  FAILS(wk_tensor_read(meta, WK_FLOAT32, values, 6), WK_NOT_IMPLEMENTED_ERROR, "no data");
  FAILS(wk_tensor_data(meta), WK_NOT_IMPLEMENTED_ERROR, "no data");
  FAILS(wk_tensor_wrap(WK_FLOAT32, 1, (int64_t[]){1}, NULL, NULL, NULL, NULL), WK_VALUE_ERROR, "null pointer");
  FAILS(wk_tensor_wrap(WK_FLOAT32, 1, (int64_t[]){1}, NULL, (char *)values + 1, NULL, NULL), WK_VALUE_ERROR, "aligned");
  FAILS(WK_EVAL("matmull", T(x)), WK_NOT_IMPLEMENTED_ERROR, "did you mean 'matmul'?");
  FAILS(WK_EVAL("numel", T(x)), WK_TYPE_ERROR, "wk_eval_all");
  FAILS(wk_tensor_grad(x), WK_RUNTIME_ERROR, "no gradient");
  RELEASE(x, meta);
}

static void gives_kind_message_and_hint(void) {
  wk_tensor *x = VECTOR(1), *y = wk_tensor_to(x, NULL, WK_FLOAT64);
  wk_tensor *failed = WK_EVAL("lt", T(x), T(y));
  CHECK(!WK_EVAL("cat", wk_arg_tensors((wk_tensor *[]){x, WK_EVAL("neg", T(failed))}, 2)));
  wk_error_info error = wk_get_error();
  CHECK(error.kind == WK_TYPE_ERROR && strcmp(error.name, "TypeError") == 0);
  CHECK(strcmp(error.message, "Expected object of scalar type Float but got scalar type Double for argument #2 'other' "
                              "in call to lt") == 0);
  CHECK(strstr(error.hint, "other:to(wick.float32)"));
  RELEASE(x, y);
}

static void counts_numbers_from_zero_and_tensors_from_one(void) {
  wk_tensor *x = two_by_three();
  VALUES(WK_EVAL("sum", T(x), wk_arg_int(0)), 7, 7, 7);
  VALUES(WK_EVAL("sum", T(x), wk_arg_named("dim", wk_arg_ints((int64_t[]){-1}, 1))), 6, 15);
  VALUES(WK_EVAL("select", T(x), wk_arg_int(1), wk_arg_int(0)), 1, 6);
  VALUES(WK_EVAL("argmax", T(x), wk_arg_int(1)), 3, 1);
  RELEASE(x);
}

static void calls_every_form_of_operator(void) {
  wk_tensor *x = VECTOR(-1, 2), *out = VECTOR(0, 0);
  VALUES(WK_EVAL("nn.functional.relu", T(x)), 0, 2);
  VALUES(WK_EVAL("view", T(x), wk_arg_int(2), wk_arg_int(1)), -1, 2);
  VALUES(WK_EVAL("tensor", wk_arg_float(1.5), wk_arg_named("dtype", wk_arg_dtype(WK_INT32))), 1);
  RELEASE(WK_EVAL("mul", T(x), wk_arg_float(0.5), wk_arg_named("out", T(out))), WK_EVAL("add_", T(x), wk_arg_int(1)));
  VALUES(out, -0.5, 1);
  wk_arg results[2];
  CHECK(wk_eval_all("max", (wk_arg[]){T(x), wk_arg_int(0)}, 2, results, 2) == 2);
  VALUES(results[0].tensor, 3);
  VALUES(results[1].tensor, 2);
  CHECK(wk_eval_all("unbind", (wk_arg[]){T(x)}, 1, results, 1) == 2);
  VALUES(results[0].tensor, 0);
  CHECK(wk_eval_all("numel", (wk_arg[]){T(x)}, 1, results, 2) == 1 && results[0].integer == 2);
  CHECK(wk_eval_all("is_signed", (wk_arg[]){T(x)}, 1, results, 2) == 1 && results[0].boolean);
  CHECK(wk_eval_all("result_type", (wk_arg[]){T(x), wk_arg_bool(true)}, 2, results, 2) == 1 &&
        results[0].type == WK_ARG_DTYPE && results[0].dtype == WK_FLOAT32);
  CHECK(wk_eval_all("get_default_device", NULL, 0, results, 2) == 1 && strcmp(results[0].string, "cpu") == 0);
  RELEASE(x);
}

static void *draw(void *first) {
  wk_eval_all("manual_seed", (wk_arg[]){wk_arg_int(7)}, 1, NULL, 0);
  wk_tensor *x = WK_EVAL("rand", wk_arg_int(1));
  CHECK(wk_tensor_read(x, WK_FLOAT32, first, 1));
  RELEASE(x);
  return NULL;
}

static void gives_each_thread_a_generator(void) {
  float here = 0, there = 1;
  draw(&here);
  CHECK(bytes_left_by(draw, &there) == 0 && here == there);
}

static void count_release(void *count) { ++*(int *)count; }

static void views_the_hosts_memory(void) {
  float memory[] = {1, 2, 3, 4};
  int releases = 0;
  wk_tensor *x = wk_tensor_wrap(WK_FLOAT32, 1, (int64_t[]){2}, (int64_t[]){2}, memory, count_release, &releases);
  wk_tensor *last = WK_EVAL("select", T(x), wk_arg_int(0), wk_arg_int(1));
  RELEASE(WK_EVAL("neg_", T(x)), x);
  CHECK(memory[0] == -1 && memory[1] == 2 && memory[2] == -3 && releases == 0);
  memory[2] = 9;
  VALUES(last, 9);
  CHECK(!wk_tensor_wrap(WK_FLOAT32, 1, (int64_t[]){-2}, NULL, memory, count_release, &releases) && releases == 1);
}

static wk_tensor *first_of_product(wk_tensor *x, wk_tensor *weight) {
  wk_tensor *y = WK_EVAL("nn.functional.linear", T(x), T(weight));
  wk_tensor *first = WK_EVAL("as_strided", T(y), wk_arg_int(1), wk_arg_int(1));
  RELEASE(y);
  return first;
}

static void sees_writes_to_weights_that_it_had_packed(void) {
  wk_tensor *x = ones(8, 128), *weight = ones(128, 128), *twin = wk_tensor_share(weight);
  for (int i = 0; i < 3; i++) VALUES(first_of_product(x, weight), 128);
  float *data = wk_tensor_data(weight);
  for (int i = 0; i < 3; i++) {
    data[0]++;
    VALUES(first_of_product(x, weight), 129 + i);
  }
  VALUES(first_of_product(x, twin), 128);
  RELEASE(x, weight, twin);
}

static void exchanges_by_dlpacks_own_header(void) {
  wk_tensor *x = two_by_three(), *t = WK_EVAL("t", T(x));
  DLManagedTensor *managed = wk_tensor_to_dlpack(t);
  const DLTensor *seen = &managed->dl_tensor;
  CHECK(seen->device.device_type == kDLCPU && seen->ndim == 2 && seen->shape[0] == 3 && seen->strides[1] == 3);
  CHECK(seen->dtype.code == kDLFloat && seen->dtype.bits == 32 && seen->dtype.lanes == 1 && seen->byte_offset == 0);
  RELEASE(x, t);
  VALUES(wk_tensor_from_dlpack(managed), 1, 6, 2, 5, 3, 4);
  DLManagedTensor own = {.dl_tensor = {(int16_t[]){7, 8, 9}, {kDLCPU, 0}, 1, {kDLInt, 16, 1}, (int64_t[]){2}, NULL, 2}};
  VALUES(wk_tensor_from_dlpack(&own), 8, 9);
  own.dl_tensor.dtype.code = kDLUInt;
  FAILS(wk_tensor_from_dlpack(&own), WK_TYPE_ERROR, "no dtype");
  wk_tensor *empty = ones(0, 3);
  managed = wk_tensor_to_dlpack(empty);
  CHECK(!managed->dl_tensor.data && managed->dl_tensor.shape[1] == 3);
  wk_tensor *back = wk_tensor_from_dlpack(managed);
  CHECK(back);
  RELEASE(empty, back);
}

static void saves_and_loads(void) {
  char path[1024];
  snprintf(path, sizeof path, "%s/c_api.safetensors", folder);
  wk_tensor *tensors[] = {two_by_three(), VECTOR(7)};
  CHECK(wk_weights_save(path, (const char *[]){"weight", "bias"}, tensors, 2));
  FAILS(wk_weights_save(path, (const char *[]){"x", "x"}, tensors, 2), WK_VALUE_ERROR, "Two tensors");
  release_all(tensors, 2);
  char bytes[1024];
  FILE *file = fopen(path, "rb");
  size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  wk_weights *loaded[] = {wk_weights_load(path), wk_weights_parse(bytes, size)};
  for (int i = 0; i < 2; i++) {
    CHECK(strcmp(wk_weights_name(loaded[i], 0), "bias") == 0 && !wk_weights_name(loaded[i], 2));
    FAILS(wk_weights_get(loaded[i], "gain"), WK_VALUE_ERROR, "no 'gain'");
    wk_tensor *weight = wk_weights_get(loaded[i], "weight");
    wk_weights_release(loaded[i]);
    VALUES(weight, 1, 2, 3, 6, 5, 4);
  }
  remove(path);
  FAILS(wk_weights_get(wk_weights_load(path), "bias"), WK_IO_ERROR, path);
  FAILS(wk_weights_parse(bytes, size - 1), WK_IO_ERROR, "");
}

/* x * x * scale, by hand. */
static wk_tensor *parabola(const wk_arg *args, void *context) {
  (void)context;
  float values[MOST_VALUES];
  wk_tensor *x = args[0].tensor;
  size_t count = (size_t)wk_tensor_numel(x);
  if (args[1].real < 0) wk_set_error(WK_VALUE_ERROR, "The scale is negative", "flip it");
  if (args[1].real < 0 || !wk_tensor_read(x, WK_FLOAT32, values, count)) return NULL;
  for (size_t i = 0; i < count; i++) values[i] *= values[i] * (float)args[1].real;
  return wk_tensor_create(WK_FLOAT32, wk_tensor_ndim(x), wk_tensor_sizes(x), values);
}

static wk_tensor *slope(const wk_arg *args, int argument, wk_tensor *result, wk_tensor *grad, void *context) {
  (void)result, (void)context;
  wk_tensor *product = WK_EVAL("mul", args[argument], T(grad));
  wk_tensor *scaled = WK_EVAL("mul", T(product), wk_arg_float(2 * args[1].real));
  RELEASE(product);
  return scaled;
}

static wk_tensor *square(const wk_arg *args, void *context) {
  (void)context;
  return WK_EVAL("mul", args[0], args[0]);
}

static wk_tensor *gradient_through(const char *name) {
  wk_tensor *x = VECTOR(1, 3);
  RELEASE(WK_EVAL("requires_grad_", T(x)));
  wk_tensor *y = WK_EVAL(name, T(x)), *total = WK_EVAL("sum", T(y));
  wk_tensor *grad = wk_eval_all("backward", (wk_arg[]){T(total)}, 1, NULL, 0) == 0 ? wk_tensor_grad(x) : NULL;
  RELEASE(x, y, total);
  return grad;
}

static void runs_the_hosts_operators(void) {
  const char *signature = "Tensor self, float scale=2";
  CHECK(wk_define(&(wk_definition){.name = "parabola", .signature = signature, .run = parabola, .gradient = slope}));
  CHECK(wk_define(&(wk_definition){.name = "opaque", .signature = signature, .run = parabola}));
  CHECK(wk_define(&(wk_definition){.name = "composed", .signature = "Tensor self", .run = square}));
  wk_tensor *x = VECTOR(1, 3);
  VALUES(WK_EVAL("parabola", T(x), wk_arg_named("scale", wk_arg_int(10))), 10, 90);
  VALUES(gradient_through("parabola"), 4, 12);
  VALUES(gradient_through("composed"), 2, 6);
  FAILS(gradient_through("opaque"), WK_NOT_IMPLEMENTED_ERROR, "no derivative");
  FAILS(WK_EVAL("parabola", T(x), wk_arg_int(-1)), WK_VALUE_ERROR, "The scale is negative in call to parabola");
  FAILS(WK_EVAL("parabola", T(x), T(x)), WK_TYPE_ERROR, "#2 'scale'");
  FAILS(wk_define(&(wk_definition){.name = "view", .signature = "", .run = square}), WK_VALUE_ERROR, "already");
  const char *malformed[] = {"Tensor", "Tenser self", "Tensor self,, int", "{ x", "int n=x"};
  for (size_t i = 0; i < sizeof malformed / sizeof *malformed; i++)
    FAILS(wk_define(&(wk_definition){.name = "bad", .signature = malformed[i], .run = square}), WK_VALUE_ERROR,
          "signature");
  RELEASE(x);
}

static void keeps_to_a_memory_limit(void) {
  CHECK(wk_set_memory_limit((size_t)tensor_bytes() + 4096));
  wk_tensor *fits = WK_EVAL("empty", wk_arg_int(1024));
  CHECK(fits);
  FAILS(ones(1, 1), WK_OUT_OF_MEMORY_ERROR, "limit");
  CHECK(wk_set_memory_limit(0));
  RELEASE(fits);
}

static void *train_on_short_rations(void *succeeded) {
  wk_tensor *x = ones(40, 40), *leaf = WK_EVAL("requires_grad_", T(x)), *y = WK_EVAL("matmul", T(leaf), T(leaf));
  wk_tensor *z = WK_EVAL("parabola", T(y), wk_arg_int(-1)), *total = WK_EVAL("sum", T(y));
  *(bool *)succeeded = wk_eval_all("backward", (wk_arg[]){T(total)}, 1, NULL, 0) == 0;
  CHECK(*(bool *)succeeded || wk_get_error().kind == WK_OUT_OF_MEMORY_ERROR || !y);
  RELEASE(x, leaf, y, z, total);
  return NULL;
}

static void survives_each_allocation_failing(void) {
  bool succeeded = false;
  on_threads(1, train_on_short_rations, &succeeded);
  CHECK(succeeded);
  succeeded = false;
  for (int ration = 0; !succeeded && ration < 1000; ration++) {
    allocations_left = ration;
    CHECK(bytes_left_by(train_on_short_rations, &succeeded) == 0);
  }
  allocations_left = INT64_MAX;
  CHECK(succeeded);
}

static void *read_at_once(void *weight) {
  wk_tensor *x = ones(64, 256), *wide = ones(16, 8192);
  for (int i = 0; i < 40; i++) {
    CHECK(wk_set_num_threads(1 + i % 5));
    wk_tensor *own = wk_tensor_share(weight), *sorted = WK_EVAL("sort", T(wide));
    VALUES(first_of_product(x, weight), 256);
    VALUES(first_of_product(x, own), 256);
    VALUES(WK_EVAL("sum", T(sorted)), 16 * 8192);
    RELEASE(WK_EVAL("zero_", T(own)), own, sorted);
  }
  RELEASE(x, wide);
  return NULL;
}

static void lets_threads_read_one_tensor_while_the_thread_count_changes(void) {
  wk_tensor *weight = ones(256, 256);
  on_threads(4, read_at_once, weight);
  RELEASE(weight);
}

#ifndef _WIN32
/* A worker that spun would use the whole of the rest. */
static void rests_when_idle(void) {
  CHECK(wk_set_num_threads(4));
  RELEASE(ones(2048, 2048));
  nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
  clock_t before = clock();
  nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
  CHECK(clock() - before < CLOCKS_PER_SEC / 50);
}
#endif

int main(int argc, char **argv) {
  folder = argc > 1 ? argv[1] : ".";
  CHECK(wk_set_allocator(counting_allocate, counting_free, (void *)&live_bytes));
  RUN(takes_memory_from_the_host);
  RUN(describes_a_tensor);
  RUN(refuses_bad_input);
  RUN(gives_kind_message_and_hint);
  RUN(counts_numbers_from_zero_and_tensors_from_one);
  RUN(calls_every_form_of_operator);
  RUN(gives_each_thread_a_generator);
  RUN(views_the_hosts_memory);
  RUN(sees_writes_to_weights_that_it_had_packed);
  RUN(exchanges_by_dlpacks_own_header);
  RUN(saves_and_loads);
  RUN(runs_the_hosts_operators);
  RUN(keeps_to_a_memory_limit);
  RUN(survives_each_allocation_failing);
  RUN(lets_threads_read_one_tensor_while_the_thread_count_changes);
#ifndef _WIN32
  RUN(rests_when_idle);
#endif
  return report();
}
