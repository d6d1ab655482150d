/* Convolution and its two gradients, through cuDNN. */
#include "cuda/cudnn.h"

enum { MOST_DIMS = 5, MOST_AXES = 3, MOST_CHOICES = 8 };

/* The three tensors of a convolution, whichever of them is being computed. */
enum { IMAGE, FILTER, RESPONSE, ROLES };

/* The roles of what cuDNN's call reads and writes, and where the launch has the first two. */
typedef struct direction {
  int a, b, c;
  int a_input, b_input;
  int(*rank) WK_CUDNN_RANKING;
  int(*size) WK_CUDNN_SIZING;
  int(*run) WK_CUDNN_RUNNING;
} direction;

static direction direction_of(int routine) {
  if (routine == WK_CONVOLUTION)
    return (direction){IMAGE,
                       FILTER,
                       RESPONSE,
                       0,
                       1,
                       wk_nv.cudnnGetConvolutionForwardAlgorithm_v7,
                       wk_nv.cudnnGetConvolutionForwardWorkspaceSize,
                       wk_nv.cudnnConvolutionForward};
  if (routine == WK_CONVOLUTION_INPUT_GRAD)
    return (direction){FILTER,
                       RESPONSE,
                       IMAGE,
                       1,
                       0,
                       wk_nv.cudnnGetConvolutionBackwardDataAlgorithm_v7,
                       wk_nv.cudnnGetConvolutionBackwardDataWorkspaceSize,
                       wk_nv.cudnnConvolutionBackwardData};
  return (direction){IMAGE,
                     RESPONSE,
                     FILTER,
                     0,
                     1,
                     wk_nv.cudnnGetConvolutionBackwardFilterAlgorithm_v7,
                     wk_nv.cudnnGetConvolutionBackwardFilterWorkspaceSize,
                     wk_nv.cudnnConvolutionBackwardFilter};
}

/* All that the choice of an algorithm depends on. cuDNN wants two or three axes, so one gets a unit axis before it. */
typedef struct problem {
  int device, routine, type, format, math, ndim, groups;
  int sizes[ROLES][MOST_DIMS];
  int stride[MOST_AXES], padding[MOST_AXES], dilation[MOST_AXES];
} problem;

_Static_assert(sizeof(problem) <= WK_CUDA_PROBLEM_BYTES && sizeof(wk_cudnn_choice) <= WK_CUDA_CHOICE_BYTES,
               "choices can be remembered");

typedef struct descriptors {
  void *tensors[ROLES], *window;
} descriptors;

static wk_dims packed_strides(wk_ints shape, bool channels_last) {
  wk_dims strides = {.count = shape.count};
  int64_t step = channels_last ? shape.at[1] : 1;
  for (int d = shape.count - 1; d > 0; d--) {
    strides.at[d] = d == 1 && channels_last ? 1 : step;
    step *= d == 1 && channels_last ? 1 : shape.at[d];
  }
  strides.at[0] = step;
  return strides;
}

static bool lies_as(const wk_tensor *tensor, bool channels_last) {
  wk_dims strides = packed_strides(wk_shape(tensor), channels_last);
  for (int d = 0; d < tensor->ndim; d++)
    if (tensor->sizes[d] > 1 && tensor->strides[d] != strides.at[d]) return false;
  return (uintptr_t)wk_data(tensor) % WK_CUDNN_ALIGNMENT == 0;
}

static wk_tensor *new_like(const wk_tensor *like, bool channels_last) {
  wk_dims strides = packed_strides(wk_shape(like), channels_last);
  return wk_tensor_new_strided(wk_shape(like), wk_list(&strides), like->dtype, like->device);
}

static wk_tensor *arranged(wk_gpu *gpu, wk_tensor *tensor, bool channels_last) {
  return lies_as(tensor, channels_last) ? tensor : wk_cuda_assign(gpu, new_like(tensor, channels_last), tensor);
}

static bool pose(problem *p, const wk_launch *launch, wk_tensor *const tensors[ROLES]) {
  const int64_t *ints = launch->ints.at;
  int added = tensors[IMAGE]->ndim == 3;
  p->type = wk_cudnn_types[launch->dtype];
  p->math = launch->dtype == WK_FLOAT32 && !wk_cuda_allows_tf32 ? CUDNN_FMA_MATH
            : wk_is_half(launch->dtype)                         ? CUDNN_TENSOR_OP_MATH
                                                                : CUDNN_DEFAULT_MATH;
  p->ndim = tensors[IMAGE]->ndim + added;
  p->groups = (int)ints[WK_CONV_GROUPS];

  int64_t largest = 0;
  for (int role = 0; role < ROLES; role++) {
    largest = wk_cuda_most(largest, tensors[role]->numel);
    for (int d = 0; d < p->ndim; d++)
      p->sizes[role][d] = added && d == 2 ? 1 : (int)tensors[role]->sizes[d < 2 ? d : d - added];
  }
  for (int axis = 0, place = MOST_DIMS - p->ndim; place < MOST_AXES; axis++, place++) {
    int64_t stride = ints[WK_CONV_STRIDE + place], padding = ints[WK_CONV_PADDING + place],
            dilation = ints[WK_CONV_DILATION + place];
    largest |= stride | padding | dilation;
    p->stride[axis] = (int)stride;
    p->padding[axis] = (int)padding;
    p->dilation[axis] = (int)dilation;
  }
  return largest <= INT32_MAX ||
         wk_fail(WK_VALUE_ERROR, "A convolution on CUDA takes sizes and tensors below 2^31" WK_HINT "split the batch");
}

static int describe_tensor(void **tensor, const problem *p, int role) {
  wk_dims shape = {.count = p->ndim};
  for (int d = 0; d < p->ndim; d++) shape.at[d] = p->sizes[role][d];
  wk_dims wide = packed_strides(wk_list(&shape), p->format == CUDNN_TENSOR_NHWC);
  int strides[MOST_DIMS], status = wk_nv.cudnnCreateTensorDescriptor(tensor);
  for (int d = 0; d < p->ndim; d++) strides[d] = (int)wide.at[d];
  return status ? status : wk_nv.cudnnSetTensorNdDescriptor(*tensor, p->type, p->ndim, p->sizes[role], strides);
}

static int describe(descriptors *d, const problem *p) {
  int status = describe_tensor(&d->tensors[IMAGE], p, IMAGE);
  if (!status) status = describe_tensor(&d->tensors[RESPONSE], p, RESPONSE);
  if (!status) status = wk_nv.cudnnCreateFilterDescriptor(&d->tensors[FILTER]);
  if (!status)
    status = wk_nv.cudnnSetFilterNdDescriptor(d->tensors[FILTER], p->type, p->format, p->ndim, p->sizes[FILTER]);
  if (!status) status = wk_nv.cudnnCreateConvolutionDescriptor(&d->window);
  if (!status)
    status = wk_nv.cudnnSetConvolutionNdDescriptor(d->window, p->ndim - 2, p->padding, p->stride, p->dilation,
                                                   CUDNN_CROSS_CORRELATION,
                                                   p->type == CUDNN_DATA_DOUBLE ? CUDNN_DATA_DOUBLE : CUDNN_DATA_FLOAT);
  if (!status) status = wk_nv.cudnnSetConvolutionGroupCount(d->window, p->groups);
  return status ? status : wk_nv.cudnnSetConvolutionMathType(d->window, p->math);
}

static void discard(const descriptors *d) {
  if (d->tensors[IMAGE]) wk_nv.cudnnDestroyTensorDescriptor(d->tensors[IMAGE]);
  if (d->tensors[RESPONSE]) wk_nv.cudnnDestroyTensorDescriptor(d->tensors[RESPONSE]);
  if (d->tensors[FILTER]) wk_nv.cudnnDestroyFilterDescriptor(d->tensors[FILTER]);
  if (d->window) wk_nv.cudnnDestroyConvolutionDescriptor(d->window);
}

/* The best that cuDNN ranks which also works within the precision and the memory allowed. */
static int choose(wk_gpu *gpu, const direction *way, const descriptors *d, const problem *p, wk_cudnn_choice *choice) {
  void *a = d->tensors[way->a], *b = d->tensors[way->b], *c = d->tensors[way->c];
  wk_cudnn_choice ranked[MOST_CHOICES];
  int found = 0, status = wk_cudnn_start(gpu);
  if (!status) status = way->rank(gpu->cudnn, a, b, d->window, c, MOST_CHOICES, &found, ranked);
  for (int i = 0; !status && i < found; i++) {
    *choice = ranked[i];
    if (p->math == CUDNN_FMA_MATH) choice->math = CUDNN_FMA_MATH;
    if (choice->status == 0 && wk_nv.cudnnSetConvolutionMathType(d->window, choice->math) == 0 &&
        way->size(gpu->cudnn, a, b, d->window, c, choice->algorithm, &choice->workspace_bytes) == 0 &&
        choice->workspace_bytes <= WK_CUDNN_WORKSPACE_BYTES)
      return 0;
  }
  return status ? status : CUDNN_STATUS_NOT_SUPPORTED;
}

/* The workspace is allocated outside the lock, as allocating may run the host's collector, and so any code at all. */
static bool run(wk_gpu *gpu, const direction *way, const descriptors *d, const problem *p, wk_tensor *const *tensors) {
  wk_cudnn_choice choice;
  if (!wk_cuda_recall(p, sizeof *p, &choice, sizeof choice)) {
    pthread_mutex_lock(&gpu->lock);
    int status = choose(gpu, way, d, p, &choice);
    pthread_mutex_unlock(&gpu->lock);
    if (!wk_cuda_check(WK_CUDNN, status, "plan a convolution")) return false;
    wk_cuda_remember(p, sizeof *p, &choice, sizeof choice);
  }
  void *workspace = wk_cuda_workspace(gpu, (int64_t)choice.workspace_bytes);
  if (!workspace) return false;

  static const float one = 1;
  static const double wide_one = 1, zero = 0;
  pthread_mutex_lock(&gpu->lock);
  int status = wk_nv.cudnnSetConvolutionMathType(d->window, choice.math);
  if (!status) status = wk_nv.cudnnSetStream(gpu->cudnn, wk_gpu_stream_handle(gpu));
  if (!status)
    status =
        way->run(gpu->cudnn, p->type == CUDNN_DATA_DOUBLE ? (const void *)&wide_one : &one, d->tensors[way->a],
                 wk_data(tensors[way->a]), d->tensors[way->b], wk_data(tensors[way->b]), d->window, choice.algorithm,
                 workspace, choice.workspace_bytes, &zero, d->tensors[way->c], wk_data(tensors[way->c]));
  pthread_mutex_unlock(&gpu->lock);
  return wk_cuda_check(WK_CUDNN, status, "convolve");
}

/* bias[c] as [c, 1...], which broadcasts to out. */
static wk_tensor *per_channel(wk_tensor *bias, const wk_tensor *out) {
  if (bias == WK_NONE) return bias;
  wk_dims shape = {{bias->numel, 1, 1, 1}, out->ndim - 1}, strides = {{bias->strides[0]}, out->ndim - 1};
  return wk_tensor_over(bias->storage, bias->dtype, wk_list(&shape), wk_list(&strides), bias->offset);
}

bool wk_cuda_convolve(wk_gpu *gpu, const wk_launch *launch) {
  if (!wk_cuda_open(WK_CUDNN)) return false;
  wk_tensors in = launch->inputs;
  wk_tensor *out = launch->outputs.at[0], *bias = in.count > 2 ? in.at[2] : WK_NONE,
            *addend = in.count > 3 ? in.at[3] : WK_NONE;
  direction way = direction_of(launch->routine);

  /* The activations decide the layout, being the larger. cuDNN has next to nothing for float64 with channels last. */
  const wk_tensor *leader = way.c == FILTER ? in.at[0] : out;
  bool channels_last = launch->dtype != WK_FLOAT64 && !leader->contiguous && leader->strides[1] == 1;
  bool direct = lies_as(out, channels_last) && (addend == WK_NONE || !wk_may_overlap(addend, out));
  wk_tensor *tensors[ROLES];
  if (!(tensors[way.a] = arranged(gpu, in.at[way.a_input], channels_last)) ||
      !(tensors[way.b] = arranged(gpu, in.at[way.b_input], channels_last)) ||
      !(tensors[way.c] = direct ? out : new_like(out, channels_last)))
    return false;

  problem p = {.device = gpu->device.index,
               .routine = launch->routine,
               .format = channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW};
  descriptors d = {0};
  bool queued = pose(&p, launch, tensors) && wk_cuda_check(WK_CUDNN, describe(&d, &p), "describe a convolution") &&
                run(gpu, &way, &d, &p, tensors);
  discard(&d);
  return queued && wk_cuda_finish(gpu, out, tensors[way.c], per_channel(bias, out), addend,
                                  (wk_activation)launch->ints.at[WK_CONV_ACTIVATION]);
}
