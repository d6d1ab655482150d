---A softmax over many classes that spends less on the rare ones.

local F = require "wick.nn.functional"
local layer = require "wick.nn.layer"
local nn = require "wick.nn"
local wick = require "wick"

local layers, define = layer.family()

---Classes are in order of frequency. The head scores those up to the first cutoff and one stand-in for each later
---cluster, whose own narrower layer then runs only on the samples that need it.
local Adaptive = define(
  "AdaptiveLogSoftmaxWithLoss",
  "count in_features, count n_classes, ints cutoffs, float div_value=4, bool head_bias=false" .. layer.OPTIONS,
  {
    inputs = "Tensor input, Tensor target",
    forward = function(self, input, target)
      local rows, classes = input:reshape(target:numel(), input:size(-1)), target:flatten()
      local head_classes, output = classes, rows:new_zeros({ #rows })
      for cluster, tail in ipairs(self.tail) do
        local before = self.cutoffs[cluster]
        local inside = classes:gt(before):logical_and(classes:le(self.cutoffs[cluster + 1]))
        local members = inside:nonzero():flatten()
        local scores = tail(rows:index_select(1, members))
        output = output:index_copy(
          1,
          members,
          -F.cross_entropy(scores, classes:index_select(1, members) - before, { reduction = "none" })
        )
        head_classes = head_classes:masked_fill(inside, self.cutoffs[1] + cluster)
      end
      output = output - F.cross_entropy(self.head(rows), head_classes, { reduction = "none" })
      return output:reshape(target.shape), -output:mean()
    end,
    shows = "",
  }
)

function Adaptive:build(settings)
  local cutoffs, options = self.cutoffs, layer.options(settings)
  cutoffs[#cutoffs + 1] = self.n_classes
  for i = 1, math.max(#cutoffs, 2) do
    if not cutoffs[i] or cutoffs[i] <= (cutoffs[i - 1] or 0) then
      self.constructor:blame("cutoffs", "ValueError", "Expected rising counts, above 0 and below n_classes,")
    end
  end
  self.head = nn.Linear(self.in_features, cutoffs[1] + #cutoffs - 1, self.head_bias, options)
  self.tail = nn.ModuleList()
  for cluster = 1, #cutoffs - 1 do
    local width = math.floor(self.in_features / self.div_value ^ cluster)
    self.tail[cluster] = nn.Sequential(
      nn.Linear(self.in_features, width, false, options),
      nn.Linear(width, cutoffs[cluster + 1] - cutoffs[cluster], false, options)
    )
  end
end

---Every class's log-probability.
function Adaptive:log_prob(input)
  local head, shortlist = self.head(input):log_softmax(-1), self.cutoffs[1]
  local parts = { head:narrow(-1, 1, shortlist) }
  for cluster, tail in ipairs(self.tail) do
    parts[cluster + 1] = tail(input):log_softmax(-1) + head:narrow(-1, shortlist + cluster, 1)
  end
  return wick.cat(parts, -1)
end

---The likeliest class.
function Adaptive:predict(input)
  return self:log_prob(input):argmax(-1)
end

return layers
