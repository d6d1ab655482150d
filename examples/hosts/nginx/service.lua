-- The handler behind /predict. A real service would wick.load its weights; this one learns 3a - b + 1 as it starts.
local wick = require "wick"

-- Each worker has a core to itself already.
wick.set_num_threads(1)

local model = wick.nn.Linear(2, 1)
local optimizer = wick.optim.SGD(model:parameters(), { lr = 0.1 })
for _ = 1, 200 do
  local x = wick.randn(64, 2)
  optimizer:zero_grad()
  wick.nn.functional.mse_loss(model(x), x:matmul(wick.tensor({ { 3 }, { -1 } })) + 1):backward()
  optimizer:step()
end

local service = {}

function service.predict()
  local query = ngx.req.get_uri_args()
  local a, b = tonumber(query.a), tonumber(query.b)
  if not (a and b) then
    ngx.status = ngx.HTTP_BAD_REQUEST
    return ngx.say("expected the numbers a and b")
  end
  local prediction = wick.no_grad(model, wick.tensor({ a, b })):item()
  return ngx.say(("%.2f from worker %d"):format(prediction, ngx.worker.id()))
end

return service
