"""What a game or a server that hosts wick can afford. Times are the processor's, so other programs do not count."""

import os
import subprocess
import tempfile
from pathlib import Path

from harness import Budget, Failure, case

POLICY = """
    local wick = require "wick"
    local nn = wick.nn
    wick.set_num_threads(1)
    wick.set_grad_enabled(false)
    local model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 8))
    local senses = wick.randn(200, 64)
"""


@case("embedding/200-agents")
def agents():
    script = """
        local policy, into = wick.compile(model), { out = wick.empty(200, 8) }
        for _ = 1, 100 do policy(senses, into) end
        local made, start = wick.memory_stats().allocations, os.clock()
        for _ = 1, 2000 do policy(senses, into) end
        print((os.clock() - start) / 2000 * 1e3)
        assert(wick.memory_stats().allocations == made, "a frame allocated a tensor")
    """
    return Budget(POLICY + script, 0.3, " ms", tries=3)


@case("embedding/longest-pause")
def pause():
    """How much longer than the median the longest of 10,000 eager frames takes, beside a 50 MB Lua heap."""
    script = """
        local heap, times = {}, {}
        while collectgarbage("count") < 50 * 1024 do
          local room = {}
          for i = 1, 1000 do room[i] = { i } end
          heap[#heap + 1] = room
        end
        for frame = 1, 10000 do times[frame] = 0 end
        for _ = 1, 10 do model(senses) end
        collectgarbage()
        for frame = 1, 10000 do
          local start = os.clock()
          local _ = model(senses * 0.5 + 1):softmax(2):argmax(2)
          times[frame] = os.clock() - start
        end
        table.sort(times)
        print((times[10000] - times[5000]) * 1e3)
    """
    return Budget(POLICY + script, 2, " ms", tries=3)


@case("embedding/score-100000-rows")
def score():
    script = """
        local wick = require "wick"
        local nn, rows = wick.nn, wick.randn(100000, 11):tolist()
        local model = nn.Sequential(nn.Linear(11, 32), nn.ReLU(), nn.Linear(32, 1))
        wick.set_num_threads(1)
        local start = os.clock()
        local scores = wick.no_grad(model, wick.tensor(rows)):view(-1):tolist()
        print((os.clock() - start) * 1e3)
        assert(#scores == #rows)
    """
    return Budget(script, 30, " ms", tries=5)


ADD_IN_C = r"""
#include <stdio.h>
#include <time.h>
#include <wick/wick.h>
int main(void) {
  wk_tensor *a = wk_tensor_create(WK_FLOAT32, 1, (int64_t[]){16}, NULL), *b = wk_tensor_share(a);
  clock_t start = clock();
  for (int i = 0; i < 2000000; i++) wk_tensor_release(WK_EVAL("add", wk_arg_tensor(a), wk_arg_tensor(b)));
  printf("%f\n", (double)(clock() - start) / CLOCKS_PER_SEC / 2e6 * 1e9);
  return !b;
}
"""
ADD_IN_LUA = """
    local wick = require "wick"
    local a, b, start = wick.zeros(16), wick.zeros(16), os.clock()
    for _ = 1, 2e6 do local _ = a + b end
    print((os.clock() - start) / 2e6 * 1e9)
"""


class BudgetInC(Budget):
    """Its script is a C program, linked with the shared library."""

    def figure(self):
        library = Path(os.environ.get("WICK_LIB", "build/lib")).resolve()
        with tempfile.TemporaryDirectory() as folder:
            program = f"{folder}/program"
            command = ["cc", "-O2", "-Iinclude", "-xc", "-", "-o", program, f"-L{library}", f"-Wl,-rpath,{library}", "-lwick"]
            if subprocess.run(command, input=self.script, text=True, check=False).returncode:
                raise Failure("the program did not compile")
            return float(subprocess.check_output([program]))


@case("embedding/add-16-from-c")
def add_from_c():
    """The limit is what the same call costs from Lua."""
    from_lua = min(Budget(ADD_IN_LUA, 0, "").figure() for _ in range(3))
    return BudgetInC(ADD_IN_C, round(from_lua), " ns", tries=3)
