/* Generators: their seeds and states, and each host's default ones. */
#include "ops/random/generator.h"

#include "core/locker.h"
#include "core/os.h"
#include "core/scalar/philox.h"
#include "cpu/kernel.h"
#include "ops/functions.h"
#include "ops/support.h"

WK_FAMILY(generator, "Random generators")

/* What PyTorch's generators start from. */
static const int64_t first_seed = 67280421310721;

struct wk_generators {
  wk_object object;
  int64_t seed; /* for those that are still to be made */
  wk_generator *of[WK_DEVICE_TYPE_COUNT][WK_MAX_DEVICES];
};

static void destroy_generator(void *object) { wk_release(((wk_generator *)object)->state); }

static void destroy_generators(void *object) {
  struct wk_generators *defaults = object;
  for (int type = 0; type < WK_DEVICE_TYPE_COUNT; type++)
    for (int index = 0; index < WK_MAX_DEVICES; index++) wk_release(defaults->of[type][index]);
}

/* Keeps to 53 bits, which every Lua's numbers hold. */
static bool unpredictable_seed(int64_t *seed) {
  uint64_t bits;
  if (!wk_os_entropy(&bits))
    return wk_fail(WK_RUNTIME_ERROR, "The system gave no random seed" WK_HINT "choose one with wick.manual_seed");
  *seed = (int64_t)(bits >> 11);
  return true;
}

static bool set_state(wk_generator *generator, int64_t seed, int64_t draws) {
  wk_tensor *state = wk_from_host((int64_t[]){seed, draws}, WK_INTS(2), WK_INT64, WK_CPU_DEVICE);
  if (!wk_assign(generator->state, state)) return false;
  generator->seed = seed;
  return true;
}

static wk_generator *seeded_generator(wk_device device, int64_t seed) {
  wk_tensor *state = wk_new(WK_INTS(2), (wk_options){WK_INT64, device, false});
  wk_generator *generator = state ? wk_object_new(sizeof *generator, destroy_generator) : NULL;
  if (!generator) return NULL;
  generator->state = wk_retain(state);
  return set_state(generator, seed, 0) ? generator : NULL;
}

/* `seed`, or else an unpredictable one, starts them if the host has none yet. */
static struct wk_generators *host_generators(const int64_t *seed) {
  wk_host *host = wk_this_thread.host ? wk_this_thread.host : &wk_this_locker()->host;
  if (host->generators) return host->generators;
  int64_t start = seed ? *seed : 0;
  if (!seed && !unpredictable_seed(&start)) return NULL;
  struct wk_generators *defaults = wk_object_new(sizeof *defaults, destroy_generators);
  if (!defaults) return NULL;
  defaults->seed = start;
  memset((void *)defaults->of, 0, sizeof defaults->of);
  return host->generators = wk_retain(defaults);
}

/* The host's own for a resolved device, borrowed. */
static wk_generator *default_generator(wk_device device) {
  struct wk_generators *defaults = host_generators(NULL);
  if (!defaults) return NULL;
  wk_generator **slot = &defaults->of[device.type][device.index < 0 ? 0 : device.index];
  if (!*slot) *slot = wk_retain(seeded_generator(device, defaults->seed));
  return *slot;
}

WK_KERNEL(count_draw, INTEGER, { ((wk_random_state *)k->out[0].data)->draws++; })

wk_tensor *wk_draw(wk_generator *generator, wk_launch launch) {
  wk_tensor *out = launch.outputs.at[0];
  if (!out || out->device.type == WK_META) return out;
  if (!generator) generator = default_generator(out->device);
  if (!generator) return NULL;
  if (!wk_same_device(generator->state->device, out->device))
    return wk_fail_parameter(
        "generator", WK_DEVICE_ERROR,
        "Expected a generator on %s but got one on %s" WK_HINT "make one with wick.Generator(\"%s\")",
        wk_device_text(out->device), wk_device_text(generator->state->device), wk_device_text(out->device));
  wk_tensor *inputs[WK_FRAME_INPUTS] = {generator->state};
  for (int i = 1; i < launch.inputs.count; i++) inputs[i] = launch.inputs.at[i];
  launch.inputs = (wk_tensors){inputs, launch.inputs.count ? launch.inputs.count : 1};
  if (!wk_run_items(launch)) return NULL;
  return WK_RUN_ITEMS(count_draw, .dtype = WK_INT64, .outputs = WK_TENSORS(generator->state), .items = 1) ? out : NULL;
}

static wk_tensor *new_generator(wk_call *call) {
  wk_generator *generator = seeded_generator(wk_given(call->arg[0]) ? call->arg[0].device : WK_CPU_DEVICE, first_seed);
  return generator ? wk_return(call, generator) : NULL;
}
WK_OPERATOR(new_generator, "device device=None -> generator generator", .names = "Generator", .run = new_generator,
            .doc = "A random generator of one's own, to pass as `generator`.")

static wk_tensor *generator_device(wk_call *call) { return wk_return(call, call->arg[0].generator->state->device); }
WK_OPERATOR(generator_device, "generator generator -> device device", .names = "core.generator_device",
            .run = generator_device, .doc = "The device whose tensors a generator fills.")

/* The operators below end in a device and a generator: the latter if given, else the former's default one. */
#define WHICH "device device=None, *, generator generator=None"

static wk_generator *chosen(const wk_value *which) {
  if (wk_given(which[1])) return which[1].generator;
  wk_device device = wk_given(which[0]) ? which[0].device : WK_CPU_DEVICE;
  return wk_device_resolve(&device) ? default_generator(device) : NULL;
}

/* With neither chosen, it seeds every device's default generator without starting any device. */
static bool reseed(const wk_value *which, int64_t seed) {
  if (wk_given(which[0]) || wk_given(which[1])) {
    wk_generator *generator = chosen(which);
    return generator && set_state(generator, seed, 0);
  }
  struct wk_generators *defaults = host_generators(&seed);
  if (!defaults) return false;
  defaults->seed = seed;
  for (int type = 0; type < WK_DEVICE_TYPE_COUNT; type++)
    for (int index = 0; index < WK_MAX_DEVICES; index++)
      if (defaults->of[type][index] && !set_state(defaults->of[type][index], seed, 0)) return false;
  return true;
}

static wk_tensor *manual_seed(wk_call *call) {
  wk_generator *generator = reseed(call->arg + 1, call->arg[0].integer) ? chosen(call->arg + 1) : NULL;
  return generator ? wk_return(call, generator) : NULL;
}
WK_OPERATOR(manual_seed, "int seed, " WHICH " -> generator generator", .run = manual_seed,
            .doc = "Seeds the default generators, of all devices or of one, so that random numbers repeat.")

static wk_tensor *seed(wk_call *call) {
  int64_t fresh = 0;
  return unpredictable_seed(&fresh) && reseed(call->arg, fresh) ? wk_return(call, fresh) : NULL;
}
WK_OPERATOR(seed, WHICH " -> int seed", .run = seed,
            .doc = "Gives the default generators an unpredictable seed, and returns it.")

static wk_tensor *initial_seed(wk_call *call) {
  wk_generator *generator = chosen(call->arg);
  return generator ? wk_return(call, generator->seed) : NULL;
}
WK_OPERATOR(initial_seed, WHICH " -> int seed", .run = initial_seed, .doc = "The seed of the default generator.")

static wk_tensor *get_rng_state(wk_call *call) {
  wk_generator *generator = chosen(call->arg);
  wk_tensor *state = generator ? wk_to_host(generator->state, WK_INT64) : NULL;
  return state ? wk_from_host(wk_data(state), WK_INTS(sizeof(wk_random_state)), WK_UINT8, WK_CPU_DEVICE) : NULL;
}
WK_OPERATOR(get_rng_state, WHICH, .run = get_rng_state, .flags = WK_CONSTANT,
            .doc = "The default generator's state, as a cpu tensor of bytes that set_rng_state restores.")

static wk_tensor *set_rng_state(wk_call *call) {
  wk_tensor *bytes = call->arg[0].tensor;
  if (bytes->dtype != WK_UINT8 || !wk_ints_equal(wk_shape(bytes), WK_INTS(sizeof(wk_random_state))))
    return wk_fail_tensor(bytes, WK_VALUE_ERROR,
                          "Expected a generator's state but got a %s tensor of shape %s" WK_HINT
                          "pass what wick.get_rng_state gave; PyTorch's states do not carry over",
                          wk_dtypes[bytes->dtype].name, wk_shape_text(bytes));
  wk_generator *generator = chosen(call->arg + 1);
  bytes = generator ? wk_to_host(bytes, WK_UINT8) : NULL;
  if (!bytes) return NULL;
  int64_t state[2];
  memcpy(state, wk_data(bytes), sizeof state);
  return set_state(generator, state[0], state[1]) ? wk_return(call, generator) : NULL;
}
WK_OPERATOR(set_rng_state, "Tensor new_state, " WHICH " -> generator generator", .run = set_rng_state,
            .flags = WK_CONSTANT, .doc = "Puts the default generator back in a state from get_rng_state.")
