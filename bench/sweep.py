"""Times every operator beside PyTorch's, on shapes drawn afresh, and prints the worst first. See README.md."""

import argparse
import ast
import dataclasses
import itertools
import operator
import random
import re
import statistics
import subprocess
import sys
import warnings

import torch
from harness import LUA, Failure, PyTorch, Race, show_time
from sweep_operators import CALLS, LEFT_OUT, LISTS, POSITIONS, UNDETERMINED, UNTIMED, UPSET_BY_TIES, Inputs

TOLERANCES = {"float32": 1e-3, "float64": 1e-6, "bfloat16": 6e-2, "int64": 1e-3}
VARIANTS = list(itertools.product(TOLERANCES, ["contiguous", "transposed", "broadcast"], ["forward", "backward"]))
FLOOR, MEANS = 0.8, {"small": 3, "large": 1.3}


def to_lua(node):
    match node:
        case ast.Call(ast.Attribute(tensor, method), arguments, []):
            return f"{to_lua(tensor)}:{method}({', '.join(map(to_lua, arguments))})"
        case ast.IfExp(condition, chosen, otherwise):
            return f"{to_lua(condition)} and {to_lua(chosen)} or {to_lua(otherwise)}"
        case ast.Call(function, arguments, keywords):
            options = ", ".join(f"{keyword.arg} = {to_lua(keyword.value)}" for keyword in keywords)
            return f"{to_lua(function)}({', '.join([*map(to_lua, arguments), *[f'{{ {options} }}'] * bool(options)])})"
        case ast.List(items):
            return f"{{ {', '.join(map(to_lua, items))} }}"
    text = ast.unparse(node)
    return {"None": "nil", "True": "true", "False": "false"}.get(text, text)


def first_of(result):
    return result[0] if isinstance(result, (tuple, list)) else result


def gradient(output, leaf, seed):
    leaf.grad = None
    output.backward(seed)
    return leaf.grad


LUA_GRADIENT = "local function gradient(output, leaf, seed) leaf.grad = nil; output:backward(seed); return leaf.grad end"


@dataclasses.dataclass
class Trial:
    name: str
    call: str
    size: str
    dtype: str
    layout: str
    direction: str
    device: str
    seed: int

    def __str__(self):
        return f"{self.call.replace('f(', f'{self.name}(', 1)} {self.size} {self.dtype} {self.layout} {self.direction}"

    def values(self):
        """The call's inputs by name, and the names of those that are not masks or positions."""
        torch.manual_seed(self.seed)
        inputs = Inputs(random.Random(self.seed), self.size == "large")
        names = dict.fromkeys(re.findall(r"(?<![\w.'])[a-z_]+(?![\w='(])", self.call))
        values = {name: getattr(inputs, name)().to(self.device) for name in names if hasattr(inputs, name)}
        numbers = [name for name, value in values.items() if value.is_floating_point()]
        for name in numbers:
            values[name] = (values[name] * 10 if self.dtype == "int64" else values[name]).to(getattr(torch, self.dtype))
        return values, numbers

    def race(self):
        """None if this variant makes no sense for the operator, or PyTorch refuses it."""
        values, numbers = self.values()
        if not numbers and (self.dtype, self.layout, self.direction) != VARIANTS[0]:
            return None
        if re.search(LEFT_OUT, str(self)):
            return None
        path = self.name.replace("F.", "nn.functional.")
        setup = [f"local f = wick.{path.replace('Tensor.', 'empty(0).')}"]
        call, backward = self.call, self.direction == "backward"
        inputs = {
            name: value + 1 if value.dtype == torch.int64 and name not in numbers else value
            for name, value in values.items()
        }
        if self.layout == "transposed":
            if values[numbers[0]].ndim < 2:
                return None
            values[numbers[0]] = values[numbers[0]].mT.contiguous().mT
            setup.append("{0} = {0}.mT:contiguous().mT".format(numbers[0]))
        elif self.layout == "broadcast":
            if numbers[-1] not in ("y", "q"):
                return None
            values[numbers[-1]] = inputs[numbers[-1]] = values[numbers[-1]][0]
        values["f"] = operator.attrgetter(path)(torch)
        lua = to_lua(ast.parse(call, mode="eval").body)
        try:
            result = eval(call, values)
            if isinstance(result, (tuple, list)):
                call, lua = f"{call}[0]", f"{lua}[1]" if self.name in LISTS else f"({lua})"
            if backward:
                values["gradient"], values[numbers[0]].requires_grad = gradient, True
                values["seed"] = inputs["seed"] = torch.randn_like(first_of(result)).contiguous()
                if values["seed"].is_complex():  # safetensors cannot carry complex128
                    inputs["seed"] = torch.view_as_real(values["seed"])
                    setup.append("seed = wick.view_as_complex(seed)")
                setup += [LUA_GRADIENT, f"{numbers[0]}:requires_grad_()"]
                call, lua = (f"gradient({each}, {numbers[0]}, seed)" for each in (call, lua))
                if eval(call, values) is None:
                    return None
        except (RuntimeError, TypeError, ValueError, IndexError):
            return None
        peer = PyTorch(eval(f"lambda: {call}", values), backward)
        if self.size == "small" or self.device != "cpu":
            peer.threads = (1,)
        race = Race(lua, [peer], inputs, "\n".join(setup), grad=backward, turn_seconds=0.008, rest_seconds=0.008)
        race.device = self.device
        race.check = lambda result: self.check(result, peer.result().detach())
        return race

    def check(self, result, expected):
        """Nearly all elements must agree: at a tie or a step, either side may be right."""
        if (result.shape, result.dtype) != (expected.shape, expected.dtype):
            raise Failure(f"wick gives {result.dtype} {result.shape}, and PyTorch {expected.dtype} {expected.shape}")
        if self.name in UNDETERMINED or self.name in UPSET_BY_TIES and self.dtype in ("bfloat16", "int64"):
            return
        result, expected = (each.to(torch.complex128) for each in (result, expected + (self.name in POSITIONS)))
        tolerance, scale = TOLERANCES[self.dtype], expected.abs().nan_to_num(posinf=0).mean().item()
        if result.isclose(expected, tolerance, tolerance * scale, equal_nan=True).sum() < 0.99 * result.numel():
            raise Failure("wick and PyTorch disagree")


def races(patterns, variants, device, draw):
    """Each operator at each size as plain float32, and in as many other variants as are asked for."""
    for call, names in CALLS.items():
        for name, size in itertools.product(names.split(), MEANS):
            order = [VARIANTS[0], *draw.sample(VARIANTS[1:], len(VARIANTS) - 1)]
            trials = (Trial(name, call, size, *variant, device, draw.getrandbits(32)) for variant in order)
            wanted = (trial for trial in trials if all(re.search(pattern, str(trial)) for pattern in patterns))
            yield from itertools.islice(((trial, race) for trial in wanted if (race := trial.race())), variants)


def forgotten():
    """The declared operators that are neither timed, under any of their names, nor meant to be left out.

    A call that PyTorch refuses in every variant times nothing."""
    script = """for _, f in ipairs(require("wick.core").declarations()) do
        for _, overload in ipairs(f.overloads) do print(overload.id, f.path, overload.family) end
    end"""
    lines = subprocess.run([LUA, "-e", script], stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()
    declared = [line.replace("nn.functional.", "F.").split("\t") for line in lines]
    timed = {
        name
        for call, names in CALLS.items()
        for name in names.split()
        if any(Trial(name, call, "small", *variant, "cpu", 0).race() for variant in VARIANTS)
    }
    known = {key for key, path, family in declared if path in timed or re.search(UNTIMED, f"{path}\n{family}", re.M)}
    return [path for key, path, _ in declared if key not in known]


def row_of(trial, race, rounds):
    best = race.measure(rounds)[1]
    return best["PyTorch"] / best["wick"], best["wick"], trial


def show_row(ratio, seconds, trial):
    return f"{ratio:6.2f}x {show_time(seconds):>10}  {trial}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that a trial's line must all match")
    parser.add_argument("--variants", type=int, default=3, help="of dtype, layout and direction, for each call and size")
    parser.add_argument("--rounds", type=int, default=4, help="turns that each contender takes")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    options = parser.parse_args()
    torch.backends.cudnn.allow_tf32 = False  # as in wick
    warnings.simplefilter("ignore")

    rows, failures = [], 0
    if missing := forgotten():
        failures += 1
        print(f"FAILED: sweep_operators.py has no working call for {', '.join(missing)}")
    for trial, race in races(options.patterns, options.variants, options.device, random.Random(options.seed)):
        try:
            rows.append(row_of(trial, race, options.rounds))
            print(show_row(*rows[-1]), file=sys.stderr)
        except Failure as failure:
            failures += 1
            print(f"FAILED: {trial}: {failure}", flush=True)
    # A busy spell can outlast a trial. The second timing is longer, and counts whichever way it falls.
    rows = [row if row[0] >= FLOOR else row_of(row[2], row[2].race(), 3 * options.rounds) for row in rows]
    for row in sorted(rows, key=lambda row: row[0]):
        print(show_row(*row))
    for size, target in MEANS.items():
        if ratios := [ratio for ratio, _, trial in rows if trial.size == size]:
            mean, slow = statistics.geometric_mean(ratios), sum(ratio < FLOOR for ratio in ratios)
            print(f"{size}: geometric mean {mean:.2f}x (target {target}x); {slow} of {len(ratios)} under {FLOOR}x")
    print(f"seed {options.seed}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
