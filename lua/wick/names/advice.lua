---What to write in place of the names of PyTorch and Torch7 that wick lacks. Earlier entries win.

---@class wick.Advice
---@field origin? string
---@field owners table<string, boolean> the tables that it is about, as errors name them
---@field hints table<string, string>
---@field patterns? string[][] pairs of a pattern and a hint

local advice = {}

local TENSORS = { wick = true, ["A tensor"] = true }

---@param hints table<string, string> by one name, or by several with spaces between
local function advise(origin, owners, hints, patterns)
  local by_name = {}
  for list, hint in pairs(hints) do
    for name in list:gmatch("%S+") do
      by_name[name] = hint
    end
  end
  advice[#advice + 1] = { origin = origin, owners = owners, hints = by_name, patterns = patterns }
end

local function in_place(name)
  return ("use %s, or %s_ to change the tensor as Torch7's method does"):format(name, name)
end

advise("Torch7", TENSORS, {
  cmul = in_place("mul"),
  cdiv = in_place("div"),
  csub = in_place("sub"),
  cpow = in_place("pow"),
  cinv = in_place("reciprocal"),
  cfmod = in_place("fmod"),
  ["mod cmod"] = "use fmod, or remainder for the sign of the divisor",
  cremainder = in_place("remainder"),
  cmax = "use maximum, or clamp_min with a number",
  cmin = "use minimum, or clamp_max with a number",
  ["bitand cbitand bitor cbitor bitxor cbitxor"] = "use bitwise_and, bitwise_or or bitwise_xor",
  ["lshift clshift rshift crshift"] = "use bitwise_left_shift or bitwise_right_shift",
  nElement = "use x:numel()",
  nDimension = "use x:dim() or x.ndim",
  totable = "use x:tolist()",
  ["copy zero resize resizeAs"] = "a method that changes its tensor ends in _: copy_, zero_, resize_, resize_as_",
  uniform = "use x:uniform_(a, b) or wick.rand",
  ["apply map map2"] = "use x:apply_(fn) or x:map_(y, fn), though operators are far quicker",
  set = "write x.data = y",
  repeatTensor = "use x:repeat_dims(...)",
  maskedCopy = in_place("masked_scatter"),
  ["isSameSizeAs isSize"] = "use x:is_same_size(y), or compare x.shape",
  gesv = "use wick.linalg.solve",
  gels = "use wick.linalg.lstsq",
  ["potrf potrs potri"] = "use wick.linalg.cholesky, cholesky_solve or cholesky_inverse",
  trtrs = "use wick.linalg.solve_triangular",
  ["conv2 xcorr2 conv3 xcorr3"] = "use nn.functional.conv2d or conv3d, which correlate; flip the kernel to convolve",
  setdefaulttensortype = "use wick.set_default_dtype and wick.set_default_device",
  class = 'use nn.Module:extend("Name")',
  Timer = "use os.clock, or wick.cuda.Event on a GPU",
  ["DiskFile MemoryFile"] = "use wick.save and wick.load, or wick.serialize and wick.deserialize",
  CudaTensor = 'use wick.tensor(values, {device = "cuda"}), or x:cuda()',
})

local LUA_VALUES = "x:tolist() gives Lua tables, and wick.save writes a file that Python's safetensors reads"
local NO_STORAGE = "storage is not exposed: use x:as_strided for views, and x.nbytes for the size"

advise("PyTorch", TENSORS, {
  Tensor = "wick.tensor(values) copies values, wick.empty(sizes) allocates, and wick.is_tensor(x) tests",
  numpy = LUA_VALUES,
  from_numpy = "wick.tensor takes Lua tables, wick.frombuffer bytes, and wick.load a safetensors file",
  from_file = "use wick.load for safetensors, or wick.frombuffer on the file's bytes",
  new = "use x:new_tensor(values) or x:new_empty(sizes)",
  set_ = "write x.data = y",
  range = "use wick.arange, which leaves out its end, or wick.linspace",
  ["jit fx export compiler"] = "wick.compile(model) traces a model and plans its run",
  profiler = "use wick.profile(fn)",
  ["use_deterministic_algorithms are_deterministic_algorithms_enabled"] = "leave it out: on the cpu, a run with the "
    .. "same seed and number of threads gives the same results",
  hub = "use wick.models.from_pretrained",
  ["vmap func"] = "give the tensors a batch dimension, or loop over x:unbind(); wick.autograd takes derivatives",
  ["cond while_loop"] = "use Lua's own if and while, or wick.where",
  svd = "use wick.linalg.svd(x, false), whose third result is the transpose of V",
  symeig = "use wick.linalg.eigh",
  lu = "use wick.linalg.lu_factor",
  triangular_solve = "use wick.linalg.solve_triangular(A, b, {upper = true}), which takes them in the other order",
  chain_matmul = "use wick.linalg.multi_dot",
  ["frobenius_norm nuclear_norm"] = "use wick.linalg.matrix_norm",
  newaxis = "use x:unsqueeze(dim)",
  version = "use wick.build_info()",
  ["random default_generator"] = "use wick.manual_seed, wick.get_rng_state or a wick.Generator",
  ["backends set_float32_matmul_precision get_float32_matmul_precision"] = "wick.cuda.allow_tf32 is the one setting",
  set_default_tensor_type = "use wick.set_default_dtype and wick.set_default_device",
  ["set_num_interop_threads get_num_interop_threads"] = "there is one pool of threads: see wick.set_num_threads",
  ["is_inference is_inference_mode_enabled"] = "inference_mode is no_grad here: see wick.is_grad_enabled()",
  ["multiprocessing share_memory_ is_shared"] = "processes exchange tensors through wick.serialize or files",
  ["mps xpu mtia accelerator"] = 'the devices are "cpu", "cuda" and "meta"',
  ["uint16 uint32 uint64"] = "uint8 is the one unsigned dtype; use int32 or int64",
  ["chalf complex32"] = "the narrowest complex dtype is complex64",
  embedding = "use nn.functional.embedding(input, weight), which takes them in the other order",
  grid_sampler = "use nn.functional.grid_sample",
  masked = "use masked_fill, masked_select or where",
  segment_reduce = "use index_reduce, or reduce a wick.nested.nested_tensor_from_jagged",
  ["storage untyped_storage"] = NO_STORAGE,
  to_padded_tensor = "that is for nested tensors, and this one is dense: see wick.nested",
  ["values offsets"] = "that is for nested tensors; max, sort and topk give two results: local values, indices = ...",
  indices = "max, sort and topk give two results: local values, indices = x:max(2)",
  volatile = "use wick.no_grad(fn)",
  Variable = "every tensor can have a gradient: x:requires_grad_()",
}, {
  { ":", "a range is a table and includes its end, as x[{{1, 3}}]; {} is all of a dimension" },
  { "sparse", "every tensor is dense; for ragged data see wick.nested, and for scattered updates index_add" },
  { "Storage$", NO_STORAGE },
  { "^float8", "the narrowest floating dtypes are float16 and bfloat16" },
  { "^unsafe_", "leave out 'unsafe_'" },
  { "^native_", "call the function of nn.functional; wick picks the kernel" },
  { "^cudnn_", "call the function of nn.functional; wick picks the kernel" },
  { "^%l+_copy$", "take the view, and then :clone() it" },
})

advise("NumPy", TENSORS, {
  astype = "use x:to(dtype)",
  ["array ndarray"] = "use wick.tensor(values)",
  expand_dims = "use x:unsqueeze(dim)",
})

advise("PyTorch", { ["wick.nn.functional"] = true }, {}, {
  { "_with_indices$", "call the pool without that ending, and pass {return_indices = true}" },
})

advise("PyTorch", { ["wick.nn"] = true }, {
  Buffer = 'use self:register_buffer("name", tensor)',
  DataParallel = "run a process for each device: see docs/distributed.md",
  NLLLoss2d = "use nn.NLLLoss",
  SyncBatchNorm = "use nn.BatchNorm1d, 2d or 3d, which take each process's own statistics",
  attention = "nn.functional.scaled_dot_product_attention picks its kernel itself",
  parameter = "use nn.Parameter",
  ["UninitializedParameter UninitializedBuffer"] = 'use nn.LazyLinear and its like, or build on the device "meta"',
})

advise("PyTorch", { ["wick.nn.utils"] = true }, {
  parametrizations = "use nn.utils.weight_norm or nn.utils.spectral_norm",
  parametrize = "compute the weight in forward, or in a hook from register_forward_pre_hook",
})

advise("PyTorch", { ["wick.optim"] = true }, {
  ["ASGD Adafactor LBFGS Muon NAdam RAdam Rprop"] = "use AdamW or another that wick has, or extend optim.Optimizer",
  SparseAdam = "gradients are dense, so use Adam",
  swa_utils = "keep a model:clone(), and lerp_ its parameters towards the model's inside wick.no_grad",
})

advise("PyTorch", { ["wick.data"] = true }, {
  WeightedRandomSampler = "give the loader {sampler = function() return wick.multinomial(weights, count, true) end}",
  ["RandomSampler SequentialSampler"] = "give the loader {shuffle = true}, or nothing",
  SubsetRandomSampler = "shuffle a Subset of the dataset",
  ["ConcatDataset IterableDataset"] = "any table with the methods len() and get(position) is a dataset",
})

advise("PyTorch", { ["wick.distributed"] = true }, {
  is_available = "it always is: without mpirun, init_process_group makes a world of one",
  reduce = "use all_reduce",
  ["gather all_gather_into_tensor"] = "use all_gather, whose list may be the rows of one tensor: all:unbind()",
  ["all_gather_object broadcast_object_list gather_object"] = "only tensors travel: use all_gather or broadcast",
  new_group = "there is one group, which holds every rank",
})

advise("PyTorch", { ["wick.cuda"] = true }, { amp = 'use wick.autocast("cuda", fn) and wick.amp.GradScaler' })

local IN_FORWARD = 'write a module with nn.Module:extend("Name"), whose forward '

advise("Torch7", { ["wick.nn"] = true }, {
  ClassNLLCriterion = "use nn.NLLLoss",
  AbsCriterion = "use nn.L1Loss",
  DistKLDivCriterion = "use nn.KLDivLoss",
  MarginCriterion = "use nn.SoftMarginLoss, or (1 - y * x):clamp_min(0):mean()",
  LookupTable = "use nn.Embedding",
  BatchNormalization = "use nn.BatchNorm1d",
  SpatialCrossMapLRN = "use nn.LocalResponseNorm",
  ["SpatialConvolutionMM SpatialDilatedConvolution"] = "use nn.Conv2d",
  SpatialConvolution = "use nn.Conv2d(in, out, {kH, kW}, {stride = ..., padding = ...}): the height comes first",
  TemporalConvolution = "use nn.Conv1d, whose input is {batch, channels, time}",
  SpatialUpSamplingNearest = "use nn.UpsamplingNearest2d",
  SpatialUpSamplingBilinear = "use nn.UpsamplingBilinear2d",
  CosineDistance = "use nn.CosineSimilarity",
  ["View Reshape"] = "use nn.Flatten or nn.Unflatten, or x:reshape in a forward",
  ["Concat DepthConcat JoinTable"] = IN_FORWARD .. "calls wick.cat",
  ["ConcatTable ParallelTable Parallel MapTable gModule"] = IN_FORWARD .. "calls its children",
  ["CAddTable CSubTable CMulTable CDivTable AddConstant MulConstant CAdd CMul Add Mul"] = IN_FORWARD
    .. "uses + - * and /",
  ["Narrow Select SelectTable SplitTable Transpose Squeeze Unsqueeze"] = IN_FORWARD .. "takes a view",
  ["Sum Mean Max Min Abs Exp Log Sqrt Square Power"] = IN_FORWARD .. "calls the tensor's method",
  StochasticGradient = "use wick.optim.SGD",
})

advise("Torch7", { ["wick.optim"] = true }, {
  ["sgd adam adagrad adadelta adamax rmsprop rprop asgd lbfgs"] = "an optimizer is an object: make one, as "
    .. "wick.optim.SGD(model:parameters(), {lr = 0.1}), and call its step after backward",
})

---How the words in the names of Torch7's layers changed, in the order to try them.
advice.layer_words = {
  { "Criterion", "Loss" },
  { "FullConvolution", "ConvTranspose" },
  { "Convolution", "Conv" },
  { "Normalization", "Norm" },
  { "Average", "Avg" },
  { "ooling", "ool" },
  { "Padding", "Pad" },
}

local MODULES = { ["A module"] = true }

advise("Torch7", MODULES, {
  ["accGradParameters backward updateGradInput"] = "call backward() on the loss",
  add = "use sequence:append(module), or pass them all to nn.Sequential(...)",
  get = "write sequence[i]",
  clearState = "modules keep no outputs, so there is nothing to clear",
  evaluate = "use model:eval()",
  getParameters = "use model:parameters(), or nn.utils.parameters_to_vector for one flat copy",
  updateOutput = "call the module: model(x)",
  updateParameters = "make a wick.optim.SGD of model:parameters(), and call its step",
  zeroGradParameters = "use model:zero_grad()",
})

advise(nil, { ["wick.plot"] = true }, { scatter = "it has histogram, image and line" })
advise(nil, MODULES, { new = "call the class itself: Net(...)" })

advise("PyTorch", MODULES, {
  register_backward_hook = "use register_full_backward_hook",
  share_memory = "save its state with wick.save, and load that in each process",
})

return advice
