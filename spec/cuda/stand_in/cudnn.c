/* cuDNN's convolutions as plain loops, with the checks that its documentation describes. */
#include <stdlib.h>

#include "cudnn.h"

enum { AXES = 3, DIMS = 2 + AXES, WORKSPACE_BYTES = 4096 };
enum { IMAGE, FILTER, RESPONSE, ROLES };
/* Of the three algorithms on offer, only the last can be used. */
enum { UNSUPPORTED, GREEDY, PLAIN, ALGORITHMS };

/* Missing axes come last, with a size of 1. */
typedef struct array {
  int type, ndim;
  int64_t sizes[DIMS], strides[DIMS];
} array;

typedef struct sliding {
  int type, axes, groups;
  int padding[AXES], stride[AXES], dilation[AXES];
} sliding;

typedef struct convolution {
  array arrays[ROLES];
  void *data[ROLES];
  sliding window;
  int written;
} convolution;

static void *streams[DEVICES];

bool is_current(void *handle) { return current_device() >= 0 && handle == (void *)&streams[current_device()]; }

real_type real_of(int type) {
  if (type == CUDNN_DATA_HALF || type == CUDNN_DATA_BFLOAT16) return type == CUDNN_DATA_HALF ? HALF : BRAIN_HALF;
  return type == CUDNN_DATA_FLOAT ? SINGLE : DOUBLE;
}

static int create(void **handle, size_t bytes) {
  *handle = calloc(1, bytes);
  return *handle ? 0 : BAD_PARAMETER;
}

static int destroy(void *handle) {
  free(handle);
  return 0;
}

const char *cudnnGetErrorString(int status) { return status == BAD_PARAMETER ? "bad parameter" : "not supported"; }

int cudnnCreate(void **handle) {
  if (current_device() < 0 || is_told_to_fail(__func__)) return BAD_PARAMETER;
  *handle = (void *)&streams[current_device()];
  return 0;
}

int cudnnSetStream(void *handle, void *stream) {
  *(void **)handle = stream;
  return is_current(handle) ? 0 : BAD_PARAMETER;
}

int cudnnCreateTensorDescriptor(void **tensor) { return create(tensor, sizeof(array)); }
int cudnnCreateFilterDescriptor(void **filter) { return create(filter, sizeof(array)); }
int cudnnCreateConvolutionDescriptor(void **window) { return create(window, sizeof(sliding)); }
int cudnnDestroyTensorDescriptor(void *tensor) { return destroy(tensor); }
int cudnnDestroyFilterDescriptor(void *filter) { return destroy(filter); }
int cudnnDestroyConvolutionDescriptor(void *window) { return destroy(window); }

int cudnnSetTensorNdDescriptor(void *tensor, int type, int ndim, const int *sizes, const int *strides) {
  array *described = tensor;
  if (ndim < 4 || ndim > DIMS) return BAD_PARAMETER;
  *described = (array){type, ndim, {[DIMS - 1] = 1}, {0}};
  for (int d = 0; d < ndim; d++) {
    if (sizes[d] < 1 || strides[d] < 1) return BAD_PARAMETER;
    described->sizes[d] = sizes[d];
    described->strides[d] = strides[d];
  }
  return 0;
}

int cudnnSetFilterNdDescriptor(void *filter, int type, int format, int ndim, const int *sizes) {
  int strides[DIMS], step = 1;
  if (ndim < 4 || ndim > DIMS) return BAD_PARAMETER;
  for (int place = ndim - 1; place >= 0; place--) {
    int d = format == CUDNN_TENSOR_NCHW || place == 0 ? place : place == ndim - 1 ? 1 : place + 1;
    strides[d] = step;
    step *= sizes[d];
  }
  return cudnnSetTensorNdDescriptor(filter, type, ndim, sizes, strides);
}

int cudnnSetConvolutionNdDescriptor(void *window, int ndim, const int *padding, const int *stride, const int *dilation,
                                    int mode, int type) {
  sliding *described = window;
  if (ndim < 2 || ndim > AXES || mode != CUDNN_CROSS_CORRELATION) return BAD_PARAMETER;
  *described = (sliding){type, ndim, 1, {0}, {1, 1, 1}, {1, 1, 1}};
  for (int axis = 0; axis < ndim; axis++) {
    if (padding[axis] < 0 || stride[axis] < 1 || dilation[axis] < 1) return BAD_PARAMETER;
    described->padding[axis] = padding[axis];
    described->stride[axis] = stride[axis];
    described->dilation[axis] = dilation[axis];
  }
  return 0;
}

int cudnnSetConvolutionGroupCount(void *window, int groups) {
  ((sliding *)window)->groups = groups;
  return groups > 0 ? 0 : BAD_PARAMETER;
}

int cudnnSetConvolutionMathType(void *window, int math) { return window && math <= CUDNN_FMA_MATH ? 0 : BAD_PARAMETER; }

/* The roles of a, b and c, by the one that is written. */
static const int roles[ROLES][ROLES] = {
    [RESPONSE] = {IMAGE, FILTER, RESPONSE}, [IMAGE] = {FILTER, RESPONSE, IMAGE}, [FILTER] = {IMAGE, RESPONSE, FILTER}};

static bool gather(convolution *job, int written, void *handle, void *a, void *b, void *window, void *c) {
  const array *given[ROLES] = {a, b, c};
  *job = (convolution){.window = *(sliding *)window, .written = written};
  const sliding *w = &job->window;
  bool sound =
      is_current(handle) && w->type == (given[0]->type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  for (int i = 0; i < ROLES; i++) {
    job->arrays[roles[written][i]] = *given[i];
    sound &= given[i]->type == given[0]->type && given[i]->ndim == w->axes + 2;
  }
  const int64_t *x = job->arrays[IMAGE].sizes, *f = job->arrays[FILTER].sizes, *y = job->arrays[RESPONSE].sizes;
  for (int axis = 0, d = 2; axis < AXES; axis++, d++)
    sound &= y[d] == 1 + (x[d] + 2 * (int64_t)w->padding[axis] - (f[d] - 1) * w->dilation[axis] - 1) / w->stride[axis];
  return sound && x[0] == y[0] && f[0] == y[1] && x[1] == f[1] * w->groups && y[1] % w->groups == 0;
}

static int64_t count_of(const array *a, int first) {
  int64_t count = 1;
  for (int d = first; d < DIMS; d++) count *= a->sizes[d];
  return count;
}

static void unravel(const array *a, int64_t flat, int64_t at[DIMS]) {
  for (int d = DIMS - 1; d >= 0; flat /= a->sizes[d--]) at[d] = flat % a->sizes[d];
}

/* -1 outside the array. */
static int64_t offset_of(const array *a, const int64_t at[DIMS]) {
  int64_t offset = 0;
  for (int d = 0; d < DIMS; d++) {
    if (at[d] < 0 || at[d] >= a->sizes[d]) return -1;
    offset += at[d] * a->strides[d];
  }
  return offset;
}

/* Each direction sums, over every meeting of a response with a tap, the product of the two elements that it reads. */
static void add_meeting(const convolution *job, int64_t response, int64_t tap, double *sums) {
  const array *arrays = job->arrays;
  const int *order = roles[job->written];
  int64_t at[ROLES][DIMS], offsets[ROLES];
  unravel(&arrays[RESPONSE], response, at[RESPONSE]);
  unravel(&arrays[FILTER], tap, at[FILTER]);
  at[FILTER][0] = at[RESPONSE][1];
  at[IMAGE][0] = at[RESPONSE][0];
  at[IMAGE][1] =
      at[FILTER][0] / (arrays[FILTER].sizes[0] / job->window.groups) * arrays[FILTER].sizes[1] + at[FILTER][1];
  for (int axis = 0, d = 2; axis < AXES; axis++, d++)
    at[IMAGE][d] = at[RESPONSE][d] * job->window.stride[axis] + at[FILTER][d] * job->window.dilation[axis] -
                   job->window.padding[axis];
  for (int role = 0; role < ROLES; role++) offsets[role] = offset_of(&arrays[role], at[role]);
  real_type type = real_of(arrays[IMAGE].type);
  if (offsets[IMAGE] >= 0)
    sums[offsets[job->written]] +=
        get_real(job->data[order[0]], type, offsets[order[0]]) * get_real(job->data[order[1]], type, offsets[order[1]]);
}

static int convolve(void *payload) {
  const convolution *job = payload;
  const array *written = &job->arrays[job->written];
  double *sums = calloc((size_t)count_of(written, 0), sizeof *sums);
  if (!sums) return CUDA_ERROR_OUT_OF_MEMORY;
  int64_t responses = count_of(&job->arrays[RESPONSE], 0), taps = count_of(&job->arrays[FILTER], 1);
  for (int64_t response = 0; response < responses; response++)
    for (int64_t tap = 0; tap < taps; tap++) add_meeting(job, response, tap, sums);
  for (int64_t i = 0; i < count_of(written, 0); i++)
    set_real(job->data[job->written], real_of(written->type), i, sums[i]);
  free(sums);
  return 0;
}

static int rank(bool sound, int wanted, int *found, wk_cudnn_choice *choices) {
  for (*found = 0; sound && *found < wanted && *found < ALGORITHMS; ++*found)
    choices[*found] = (wk_cudnn_choice){*found, .status = *found == UNSUPPORTED ? CUDNN_STATUS_NOT_SUPPORTED : 0};
  return sound ? 0 : BAD_PARAMETER;
}

static int measure(bool sound, int algorithm, size_t *bytes) {
  *bytes = algorithm == GREEDY ? (size_t)1 << 40 : WORKSPACE_BYTES;
  return sound ? 0 : BAD_PARAMETER;
}

/* It takes only dense tensors, an alpha of 1 and a beta of 0. */
static int run(convolution *job, void *handle, const void *const data[ROLES], const void *alpha, const void *beta,
               bool prepared) {
  real_type type = real_of(job->arrays[IMAGE].type), scale = type == DOUBLE ? DOUBLE : SINGLE;
  for (int i = 0; i < ROLES; i++) {
    int role = roles[job->written][i];
    job->data[role] = (void *)data[i];
    prepared &= device_owns(current_device(), data[i], (size_t)count_of(&job->arrays[role], 0) * size_of(type));
  }
  if (!prepared || get_real(alpha, scale, 0) != 1 || get_real(beta, scale, 0) != 0) return BAD_PARAMETER;
  return enqueue(*(void **)handle, convolve, job, sizeof *job) ? BAD_PARAMETER : 0;
}

#define DIRECTION(Name, written)                                                                                       \
  int cudnnGetConvolution##Name##Algorithm_v7 WK_CUDNN_RANKING {                                                       \
    return rank(gather(&(convolution){0}, written, handle, a, b, window, c), wanted, found, choices);                  \
  }                                                                                                                    \
  int cudnnGetConvolution##Name##WorkspaceSize WK_CUDNN_SIZING {                                                       \
    return measure(gather(&(convolution){0}, written, handle, a, b, window, c), algorithm, bytes);                     \
  }                                                                                                                    \
  int cudnnConvolution##Name WK_CUDNN_RUNNING {                                                                        \
    convolution job;                                                                                                   \
    if (!gather(&job, written, handle, a, b, window, c)) return BAD_PARAMETER;                                         \
    return run(&job, handle, (const void *[]){a_data, b_data, c_data}, alpha, beta,                                    \
               algorithm == PLAIN && workspace_bytes >= WORKSPACE_BYTES &&                                             \
                   device_owns(current_device(), workspace, workspace_bytes));                                         \
  }

DIRECTION(Forward, RESPONSE)
DIRECTION(BackwardData, IMAGE)
DIRECTION(BackwardFilter, FILTER)
