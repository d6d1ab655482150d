---The doc lines and examples that no declaration or comment gives. A key lists paths, where `#` stands for 1, 2 and 3,
---`*` for any name and `{a,b}` for each of those. In an example, `$` is the last name of the path.

local DOCS = {
  ["is_{grad,autocast}_enabled"] = "Whether that mode is on in this coroutine.",
  ["is_tensor"] = "Whether a value is a tensor.",
  ["set_collector_pacing"] = "Whether wick steps Lua's collector as tensors are made.",
  ["QuantizedWeight"] = "A weight held in 8, 6 or 4 bits, with its scales.",
  ["Tensor.shape"] = "The sizes, as an array.",
  ["Tensor.{dtype,device,layout}"] = "What its elements are, where they are, or how they are laid out.",
  ["Tensor.ndim"] = "How many dimensions it has.",
  ["Tensor.{itemsize,nbytes}"] = "The bytes of one element, or of all.",
  ["Tensor.grad"] = "The gradient that backward has added up, or nil. It can be set.",
  ["Tensor.grad_fn"] = "The name of the operator that made it, if that was recorded.",
  ["Tensor.requires_grad"] = "Whether what is computed from it is recorded for backward. It can be set.",
  ["Tensor.retains_grad"] = "Whether backward fills its grad although it is no leaf.",
  ["Tensor.is_*"] = "Whether it is a tensor of that kind.",
  ["Tensor.{real,imag}"] = "A view of that part of each complex element.",
  ["Tensor:free"] = "Frees it now, without waiting for the collector.",
  ["Tensor:data_ptr"] = "The address of its first element, as a light userdata that the host may write through.",
  ["Tensor:tobytes"] = "Its values in row-major order, as a string of bytes.",
  ["Tensor:tolist"] = "Its values as nested arrays.",
  ["Tensor:register_hook"] = "Calls `hook(grad)` when backward reaches it. The hook may return another gradient.",
  ["Tensor:register_post_accumulate_grad_hook"] = "Calls `hook(tensor)` once backward has added to a leaf's grad.",
  ["amp.GradScaler"] = "Scales a loss so that small float16 gradients survive.",
  ["data.DataLoader"] = "Goes through a dataset in batches.",
  ["distributed.ReduceOp.*"] = "That way for all_reduce to combine values.",
  ["cuda.get_device_*"] = "That fact about a device, by default the current one.",
  ["cuda.{current,default}_stream"] = "That stream of a device.",
  ["cuda.set_device"] = 'Chooses the device that "cuda" means on this thread.',
  ["Tokenizer:encode"] = "The ids of a text, or of a pair.",
  ["nn.utils.rnn.{pack_padded_sequence,pack_sequence}"] = "Packs sequences of different lengths for a recurrent layer.",
  ["nn.utils.rnn.{pad_packed_sequence,unpack_sequence}"] = "Takes the sequences out of a packed batch.",
  ["data.Dataset"] = "The base of datasets.",
  ["distributions.{Bernoulli,Normal,Uniform}"] = "The distribution of that name, for samples and their probabilities.",
  ["models.{BERT,GPT2,Llama,ResNet,ViT}"] = "That architecture, from the fields of a config.json.",
  ["nn.AdaptiveLogSoftmaxWithLoss"] = "A softmax over many classes that spends less on the rare ones.",
  ["nn.BCELoss"] = "Binary cross-entropy of probabilities.",
  ["nn.BCEWithLogitsLoss"] = "Binary cross-entropy of logits.",
  ["nn.CrossEntropyLoss"] = "Cross-entropy of logits and classes, which start at 1.",
  ["nn.KLDivLoss"] = "The Kullback-Leibler divergence, from log-probabilities.",
  ["nn.TripletMarginWithDistanceLoss"] = "The triplet loss under any distance.",
  ["nn.{Circular,Constant,Reflection,Replication,Zero}Pad#d"] = "Pads the last dimensions in that way.",
  ["nn.Flatten"] = "Merges a run of dimensions; by default all but the batch.",
  ["nn.Unflatten"] = "Splits one dimension into several.",
  ["nn.{RNN,GRU,LSTM}"] = "Recurrent layers over a batch of sequences. They give the output and the last state.",
  ["nn.{RNN,GRU,LSTM}Cell"] = "One step of a recurrent layer.",
  ["nn.{Module,Parameter}List"] = "A list whose items are registered.",
  ["nn.{Module,Parameter}Dict"] = "A table of names whose items are registered.",
  ["nn.MultiheadAttention"] = "Attention with several heads, and its projections.",
  ["nn.Transformer"] = "An encoder and a decoder.",
  ["nn.Transformer{En,De}coder"] = "A stack of copies of one transformer layer.",
  ["nn.Transformer{En,De}coderLayer"] = "Attention and a feed-forward network, with their norms and residuals.",
  ["nn.Upsampling{Bilinear,Nearest}2d"] = "Upsample, with its mode chosen.",
  ["nn.init.{constant,ones,zeros}_"] = "Fills a tensor with one value.",
  ["nn.init.{uniform,normal}_"] = "Fills a tensor from that distribution.",
  ["nn.init.{kaiming,xavier}_{uniform,normal}_"] = "Fills a weight at random, at a scale set by its fan in and out.",
  ["nn.Module:{bfloat16,half,float,double}"] = "Casts the floating parameters and buffers.",
  ["nn.Module:{cpu,cuda}"] = "Moves the parameters and buffers.",
  ["nn.Module:{parameters,buffers,children,modules}"] = "An array of them, in the order of their registration.",
  ["nn.Module:named_*"] = "An iterator over their state-dict keys and themselves.",
  ["nn.Module:get_*"] = "The one with this state-dict key.",
  ["nn.Module:eval"] = "Turns training off, here and below.",
  ["nn.Module:register_parameter"] = "Adds a parameter under a name.",
  ["nn.Module:zero_grad"] = "Clears the parameters' gradients.",
  ["optim.{SGD,Adam,AdamW,Adamax,Adadelta,Adagrad,RMSprop}"] = "The optimizer of that name, for some parameters.",
  ["optim.Optimizer"] = "The base of optimizers.",
  ["optim.lr_scheduler.*"] = "A schedule for an optimizer's learning rates. Call its step after the optimizer's.",
}

local LAYER = "local layer = wick.nn.Linear(3, 2)\n"
local LEAF = "local x = wick.ones(3, { requires_grad = true })\n"
local SGD = "local optimizer = wick.optim.SGD(wick.nn.Linear(3, 2):parameters(), 0.1)\n"
local SCHEDULES =
  "local a, b = wick.optim.lr_scheduler.ConstantLR(optimizer), wick.optim.lr_scheduler.StepLR(optimizer, 9)\n"

local CTC_INPUTS = "(wick.rand(6, 1, 4):log_softmax(3), wick.randint(2, 5, { 1, 3 }), { 6 }, { 3 })"

local function recurrent(rows)
  local weights = ("wick.rand(%d, 3), wick.rand(%d, 2)"):format(rows, rows)
  return "wick.$(wick.rand(5, 1, 3), nil, { " .. weights .. " }, false)",
    "wick.$(wick.rand(1, 3), nil, " .. weights .. ")"
end

local function in_group(code)
  return "local dist = wick.distributed\ndist.init_process_group()\n" .. code .. "\ndist.destroy_process_group()"
end

local EXAMPLES = {
  ["{no_grad,enable_grad,inference_mode,scope}"] = "wick.$(wick.nn.Linear(3, 2), wick.rand(4, 3))",
  ["with_device"] = 'wick.$("meta", wick.nn.Linear, 4096, 4096)',
  ["autocast amp.autocast"] = 'wick.autocast("cpu", wick.nn.Linear(3, 2), wick.rand(4, 3))',
  ["{BFloat16,Bool,Byte,Char,Double,Float,Half,Int,Long,Short}Tensor Size"] = "wick.$({ 1, 1 })",
  ["arange"] = "wick.$(0, 10, 2)",
  ["{build_info,memory_stats,finfo,is_grad_enabled,is_autocast_enabled}"] = "wick.$()",
  ["{get_autocast_dtype,set_default_device}"] = 'wick.$("cpu")',
  ["iinfo"] = "wick.$(wick.int8)",
  ["set_default_dtype"] = "wick.$(wick.float32)",
  ["set_{grad_enabled,collector_pacing}"] = "wick.$(true)",
  ["set_printoptions"] = "wick.$({ precision = 4 })",
  ["set_rng_state"] = "wick.$(wick.get_rng_state())",
  ["{keep,is_tensor}"] = "wick.$(wick.rand(3))",
  ["error_kind"] = "wick.$(select(2, pcall(wick.zeros, -1)))",
  ["{save,load}"] = 'wick.save({ x = wick.rand(3) }, "x.safetensors")\nwick.load("x.safetensors")',
  ["{serialize,deserialize}"] = "wick.deserialize(wick.serialize({ x = wick.rand(3) }))",
  ["compile"] = "local planned = wick.$(wick.nn.Linear(3, 2))\nplanned(wick.rand(4, 3))",
  ["quantize"] = "wick.$(wick.nn.Linear(64, 64), 8)",
  ["QuantizedWeight QuantizedWeight:dequantize"] = "wick.QuantizedWeight(wick.rand(4, 64)):dequantize()",
  ["help"] = 'wick.$("F.relu")',
  ["summary"] = "print(wick.$(wick.nn.Linear(3, 2), { 4, 3 }))",
  ["profile"] = "print((wick.$(wick.nn.Linear(3, 2), wick.rand(4, 3))))",
  ["progress"] = "for step, bar in wick.$(100) do bar.note = step end",
  ["plot.{line,histogram}"] = "print(wick.plot.$(wick.randn(200):cumsum(1)))",
  ["plot.image"] = "print(wick.plot.$(wick.eye(8)))",
  ["einsum"] = 'wick.$("ij,jk->ik", wick.rand(2, 3), wick.rand(3, 4))',
  ["matmul"] = "wick.$(wick.rand(2, 3), wick.rand(3, 4))",
  ["float_power_ Tensor:float_power_"] = "wick.rand(3):double():$(2)",
  ["index_put index_put_ Tensor:index_put Tensor:index_put_"] = "wick.zeros(5):$({ wick.randperm(3) }, 1)",
  ["{stft,istft} Tensor:{stft,istft}"] = "wick.rand(64):stft(16, { return_complex = true }):istft(16)",
  ["lu_unpack"] = "wick.$(wick.linalg.lu_factor(wick.eye(3)))",
  ["linalg.lu_solve"] = [[
local LU, pivots = wick.linalg.lu_factor(wick.eye(3))
wick.linalg.$(LU, pivots, wick.rand(3, 2))]],
  ["linalg.cholesky"] = "wick.linalg.$(wick.eye(3) * 4)",
  ["Tensor:view Tensor:reshape"] = "wick.rand(2, 6):$(3, -1)",
  ["Tensor:at"] = "wick.rand(2, 3):$(2, -1)",
  ["Tensor:index"] = "wick.rand(2, 3):$({ 2, {} })",
  ["Tensor:index_assign_"] = "wick.rand(2, 3):$({ 2, {} }, 0)",
  ["Tensor:apply_"] = "wick.rand(3):$(math.sqrt)",
  ["Tensor:map_"] = "wick.rand(3):$(wick.rand(3), math.max)",
  ["Tensor:{cuda,pin_memory}"] = "if wick.cuda.is_available() then wick.rand(3):$() end",
  ["Tensor:backward autograd.backward"] = LEAF .. "x:exp():sum():backward()\nprint(x.grad)",
  ["Tensor:retain_grad"] = LEAF .. "x:exp():$()",
  ["Tensor:register_*"] = LEAF .. "x:$(print)\nx:sum():backward()",
  ["autograd.grad"] = LEAF .. "wick.autograd.$(x:exp():sum(), x)",
  ["autograd.grad{,grad}check"] = "wick.autograd.$(wick.sin, wick.rand(3):double():requires_grad_())",
  ["autograd.functional.*"] = "wick.autograd.functional.$(wick.prod, wick.rand(1))",
  ["utils.checkpoint.checkpoint"] = "wick.utils.checkpoint(wick.nn.Linear(3, 2), wick.rand(4, 3))",
  ["cuda.{Event,Stream}"] = "if wick.cuda.is_available() then wick.cuda.$() end",
  ["cuda.{manual_seed,manual_seed_all,set_device}"] = "if wick.cuda.is_available() then wick.cuda.$(0) end",
  ["cuda.device"] = 'if wick.cuda.is_available() then wick.cuda.$(0, wick.ones, 3, { device = "cuda" }) end',
  ["cuda.set_stream"] = "if wick.cuda.is_available() then wick.cuda.$(wick.cuda.Stream()) end",
  ["cuda.stream"] = "if wick.cuda.is_available() then wick.cuda.$(wick.cuda.Stream(), wick.cuda.synchronize) end",
  ["cuda.{is_available,is_initialized,device_count}"] = "wick.cuda.$()",
  ["cuda.*"] = "if wick.cuda.is_available() then wick.cuda.$() end",
  ["data.{DataLoader,TensorDataset} data.DataLoader:iter"] = [[
local samples = wick.data.TensorDataset(wick.rand(8, 3), wick.rand(8))
for batch in wick.data.DataLoader(samples, 4):iter() do print(batch) end]],
  ["data.random_split"] = "wick.data.$(wick.data.TensorDataset(wick.rand(10, 3)), { 0.8, 0.2 })",
  ["data.DistributedSampler data.DistributedSampler:{len,positions,set_epoch}"] = [[
local sampler = wick.data.DistributedSampler(wick.rand(10, 3), { num_replicas = 2, rank = 0 })
sampler:set_epoch(1)
print(sampler:len(), sampler:positions())]],
  ["distributed.{init,destroy}_process_group"] = in_group("print(dist.get_rank())"),
  ["distributed.{barrier,is_initialized,get_rank,get_world_size,get_node_local_rank}"] = in_group("dist.$()"),
  ["distributed.all_reduce"] = in_group("dist.$(wick.ones(3), dist.ReduceOp.SUM)"),
  ["distributed.broadcast"] = in_group("dist.$(wick.rand(3), 0)"),
  ["distributed.all_gather"] = in_group("dist.$(wick.empty(dist.get_world_size(), 3):unbind(), wick.rand(3))"),
  ["nn.DistributedDataParallel nn.DistributedDataParallel:no_sync"] = in_group([[
local model = wick.nn.DistributedDataParallel(wick.nn.Linear(3, 1))
model:no_sync(function() model(wick.rand(3)):backward() end)
model(wick.rand(3)):backward()]]),
  ["data.default_collate"] = "wick.data.$({ wick.rand(3), wick.rand(3) })",
  ["distributions.Bernoulli"] = "wick.distributions.$(0.3):sample({ 4 })",
  ["distributions.{Normal,Uniform}"] = "wick.distributions.$(0, 1):sample({ 4 })",
  ["distributions.kl_divergence"] = [[
local Normal = wick.distributions.Normal
wick.distributions.$(Normal(0, 1), Normal(1, 2))]],
  ["testing.assert_close"] = "wick.testing.$(wick.ones(3), wick.zeros(3):exp())",
  ["nested.nested_tensor_from_jagged"] = "wick.nested.$(wick.rand(5, 3), { lengths = { 2, 3 } })",
  ["nn.utils.rnn.unpad_sequence"] = "wick.nn.utils.rnn.$(wick.rand(4, 2, 3), { 4, 2 })",
  ["nn.EmbeddingBag"] = "wick.nn.$(10, 3)(wick.randint(1, 11, { 2, 4 }))",
  ["nn.Fold"] = "wick.nn.$({ 3, 3 }, 2)(wick.rand(1, 4, 4))",
  ["image.{save,load}"] = 'wick.image.save(wick.rand(3, 8, 8), "noise.png")\nwick.image.load("noise.png")',
  ["image.{encode,decode}"] = "wick.image.decode(wick.image.encode(wick.rand(3, 8, 8)))",
  ["models.GPT2 models.Decoder models.Decoder:generate"] = [[
local model = wick.models.GPT2({ vocab_size = 50, n_embd = 8, n_head = 2, n_layer = 1 })
model:generate({ 5, 0, 17 }, 4)]],
  ["models.{BERT,ResNet,ViT}"] = 'wick.models.$(nil, { device = "meta" })',
  ["nested.{nested_tensor,as_nested_tensor}"] = "wick.nested.$({ wick.rand(2, 3), wick.rand(4, 3) })",
  ["nested.{from_padded,to_padded_tensor}"] = "wick.nested.from_padded(wick.rand(2, 4), { 2, 4 }):to_padded_tensor(0)",
  ["nn.Linear"] = LAYER .. "layer(wick.rand(4, 3))",
  ["nn.Conv2d"] = "local layer = wick.nn.$(3, 8, 5, { padding = 2 })\nlayer(wick.rand(1, 3, 32, 32))",
  ["nn.functional.conv2d conv2d"] = "wick.nn.functional.$(wick.rand(1, 3, 32, 32), wick.rand(8, 3, 5, 5))",
  ["nn.Module nn.Module:{extend,forward}"] = [[
local Double = wick.nn.Module:extend("Double")
function Double:forward(x) return x * 2 end
Double()(wick.rand(3))]],
  ["nn.Sequential"] = "local model = wick.nn.$(wick.nn.Linear(3, 8), wick.nn.ReLU())\nmodel(wick.rand(4, 3))",
  ["nn.ModuleList"] = "wick.nn.$({ wick.nn.Linear(3, 2) })",
  ["nn.ModuleDict"] = "wick.nn.$({ head = wick.nn.Linear(3, 2) })",
  ["nn.ParameterList"] = "wick.nn.$({ wick.nn.Parameter(wick.rand(3)) })",
  ["nn.ParameterDict"] = "wick.nn.$({ gain = wick.nn.Parameter(wick.rand(3)) })",
  ["nn.AdaptiveLogSoftmaxWithLoss"] = "wick.nn.$(16, 10, { 4 })(wick.rand(3, 16), wick.randperm(3))",
  ["nn.CTCLoss"] = "wick.nn.$()" .. CTC_INPUTS,
  ["nn.functional.ctc_loss"] = "wick.nn.functional.$" .. CTC_INPUTS,
  ["nn.Transformer"] = "wick.nn.$(8, 2, 1, 1, 16)(wick.rand(5, 1, 8), wick.rand(4, 1, 8))",
  ["nn.TransformerEncoder"] = "wick.nn.$(wick.nn.$Layer(8, 2, 16), 2)(wick.rand(5, 1, 8))",
  ["nn.TransformerDecoder"] = "wick.nn.$(wick.nn.$Layer(8, 2, 16), 2)(wick.rand(4, 1, 8), wick.rand(5, 1, 8))",
  ["nn.functional.affine_grid"] = "wick.nn.functional.$(wick.eye(2, 3):unsqueeze(1), { 1, 3, 4, 4 })",
  ["nn.functional.batch_norm"] = "wick.nn.functional.$(wick.rand(4, 3), wick.zeros(3), wick.ones(3))",
  ["nn.init.calculate_gain"] = 'wick.nn.init.$("relu")',
  ["nn.Module:{state_dict,load_state_dict}"] = LAYER .. "layer:load_state_dict(wick.nn.Linear(3, 2):state_dict())",
  ["nn.Module:{to,type}"] = LAYER .. "layer:$(wick.float64)",
  ["nn.Module:cuda"] = LAYER .. "if wick.cuda.is_available() then layer:$() end",
  ["nn.Module:register_*_hook nn.Module:apply"] = LAYER .. "layer:$(print)",
  ["nn.Module:register_{buffer,parameter}"] = LAYER .. 'layer:$("gain", wick.nn.Parameter(wick.ones(2)))',
  ["nn.Module:{add_module,set_submodule}"] = LAYER .. 'layer:$("after", wick.nn.ReLU())',
  ["nn.Module:get_parameter"] = LAYER .. 'layer:$("weight")',
  ["nn.Module:get_buffer"] = 'wick.nn.BatchNorm1d(3):$("running_mean")',
  ["nn.Module:get_submodule"] = 'wick.nn.Sequential(wick.nn.ReLU()):$("0")',
  ["nn.Module:is_a"] = LAYER .. "layer:$(wick.nn.Linear)",
  ["nn.utils.{,remove_}weight_norm"] = LAYER .. "wick.nn.utils.remove_weight_norm(wick.nn.utils.weight_norm(layer))",
  ["nn.utils.{,remove_}spectral_norm"] = LAYER
    .. "wick.nn.utils.remove_spectral_norm(wick.nn.utils.spectral_norm(layer))",
  ["nn.utils.vector_to_parameters"] = LAYER .. "wick.nn.utils.$(wick.rand(8), layer:parameters())",
  ["nn.utils.skip_init"] = "wick.nn.utils.$(wick.nn.Linear, 3, 2)",
  ["nn.utils.rnn.{pad,pack}_sequence"] = "wick.nn.utils.rnn.$({ wick.rand(4, 3), wick.rand(2, 3) })",
  ["nn.utils.rnn.{pack_padded,pad_packed}_sequence"] = [[
local rnn = wick.nn.utils.rnn
rnn.pad_packed_sequence(rnn.pack_padded_sequence(wick.rand(4, 2, 3), { 4, 2 }))]],
  ["optim.{SGD,Adam,AdamW,Adamax,Adadelta,Adagrad,RMSprop}"] = LAYER .. [[
local optimizer = wick.optim.$(layer:parameters(), { lr = 0.01 })
optimizer:zero_grad()
layer(wick.rand(4, 3)):square():mean():backward()
optimizer:step()]],
  ["optim.Optimizer:{step,zero_grad,state_dict}"] = SGD .. "optimizer:$()",
  ["optim.Optimizer:load_state_dict"] = SGD .. "optimizer:$(optimizer:state_dict())",
  ["optim.Optimizer:add_param_group"] = SGD .. "optimizer:$({ params = wick.nn.Linear(2, 1):parameters() })",
  ["optim.lr_scheduler.ChainedScheduler"] = SGD .. SCHEDULES .. "wick.optim.lr_scheduler.$({ a, b })",
  ["optim.lr_scheduler.SequentialLR"] = SGD .. SCHEDULES .. "wick.optim.lr_scheduler.$(optimizer, { a, b }, { 5 })",
}
EXAMPLES["rnn_{relu,tanh}"], EXAMPLES["rnn_{relu,tanh}_cell"] = recurrent(2)
EXAMPLES["gru"], EXAMPLES["gru_cell"] = recurrent(6)
EXAMPLES["lstm"], EXAMPLES["lstm_cell"] = recurrent(8)

local POOLED = [[
local maxima, positions = wick.nn.functional.max_pool%dd(wick.rand(1%s), 2, { return_indices = true })
]]
for dims = 1, 3 do
  local pooled = POOLED:format(dims, (", 4"):rep(dims))
  EXAMPLES["nn.MaxUnpool" .. dims .. "d"] = pooled .. "wick.nn.$(2)(maxima, positions)"
  EXAMPLES["nn.functional.max_unpool" .. dims .. "d"] = pooled .. "wick.nn.functional.$(maxima, positions, 2)"
end

local function add(index, path, note)
  local before, choices, after = path:gsub("#", "{1,2,3}"):match("^(.-){(.-)}(.*)$")
  if not choices then
    index[path] = note
    return
  end
  for choice in (choices .. ","):gmatch("(.-),") do
    add(index, before .. choice .. after, note)
  end
end

local function finder(notes)
  local index, patterns = {}, {}
  for paths, note in pairs(notes) do
    for path in paths:gmatch("%S+") do
      add(index, path, note)
      if path:find("*", 1, true) then patterns["^" .. path:gsub("%.", "%%."):gsub("%*", "[%%w_]+") .. "$"] = note end
    end
  end
  return function(path)
    local note = index[path]
    for pattern, general in pairs(patterns) do
      note = note or path:find(pattern) and general
    end
    return note and (note:gsub("%$", path:match("[%w_]*$")))
  end
end

return { doc = finder(DOCS), example = finder(EXAMPLES) }
