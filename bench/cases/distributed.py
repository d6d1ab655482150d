"""Training on two ranks against one, each with a single thread, on the same batches."""

import math
import os
import subprocess

from harness import LUA, Failure, case, show_time

TARGET = 1.7

# Prints how far the first round moved the weights, and the least time that a step took in any round.
SCRIPT = """
local wick, socket = require "wick", require "socket"
local nn, dist = wick.nn, wick.distributed
local BATCH, WIDTH, STEPS = 4096, 512, 3

dist.init_process_group()
wick.manual_seed(0)
local layers = nn.Sequential()
for _ = 1, 4 do
  layers:append(nn.Linear(WIDTH, WIDTH)):append(nn.ReLU())
end
local model = nn.DistributedDataParallel(layers)
local optimizer = wick.optim.SGD(model:parameters(), { lr = 1, momentum = 0.9 })
local share = wick.randn(2, BATCH, WIDTH):chunk(dist.get_world_size(), 2)[dist.get_rank() + 1]
local x, y = share[1], share[2]

local function step()
  optimizer:zero_grad()
  nn.functional.mse_loss(model(x), y):backward()
  optimizer:step()
end

local function seconds_of_a_step()
  dist.barrier()
  local start = socket.gettime()
  for _ = 1, STEPS do
    wick.scope(step)
  end
  dist.barrier()
  return (socket.gettime() - start) / STEPS
end

local function weights()
  return wick.no_grad(nn.utils.parameters_to_vector, model:parameters())
end

local first, best = weights(), seconds_of_a_step()
local distance = weights():dist(first):item()
for _ = 1, ROUNDS do
  best = math.min(best, seconds_of_a_step())
end
if dist.get_rank() == 0 then print(distance, best) end
"""


def train(ranks, rounds):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
    process = subprocess.run(
        [*mpirun, LUA, "-e", f"local ROUNDS = {rounds}\n{SCRIPT}"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "WICK_NUM_THREADS": "1"},
        check=False,
    )
    if process.returncode:
        raise Failure("the job raised the error above")
    return map(float, process.stdout.split())


@case("distributed/two-ranks")
class Scaling:
    def run(self, rounds):
        (expected, alone), (distance, together) = train(1, rounds), train(2, rounds)
        if not math.isclose(distance, expected, rel_tol=1e-3):
            raise Failure(f"one rank moved the weights by {expected}, but two by {distance}")
        if not rounds:
            return f"agrees, to {abs(distance - expected):.2g}"
        verdict = f"{'meets' if alone / together >= TARGET else 'MISSES'} {TARGET}x"
        return f"two ranks {show_time(together)} | one rank {show_time(alone)} ({alone / together:.2f}x, {verdict})"
