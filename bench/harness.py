"""What cases are made of: races between wick and its peers, and figures that must stay under a limit."""

import contextlib
import dataclasses
import io
import json
import math
import os
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import onnxruntime
import safetensors.torch
import torch

LUA = os.environ.get("LUA", "luajit")
THREADS = torch.get_num_threads()

CASES = {}


class Failure(Exception):
    pass


def case(name):
    """Registers a function that returns a Race or a Budget."""
    return lambda make: CASES.setdefault(name, make)


def lua_string(text):
    return json.dumps(str(text), ensure_ascii=False)


def show_time(seconds):
    unit, scale = ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.{2 if seconds * scale < 10 else 1}f} {unit}"


class Peer:
    """Timed with each thread count in turn; its best counts."""

    def __init__(self, name, call, threads=(THREADS,)):
        self.name, self.call, self.threads = name, call, threads

    def setting(self, threads):
        return contextlib.nullcontext(self.call)

    def result(self):
        with self.setting(THREADS) as call:
            return torch.as_tensor(call()).cpu()

    def seconds(self, threads, repeats):
        with self.setting(threads) as call:
            start = time.perf_counter()
            for _ in range(repeats):
                call()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            return time.perf_counter() - start


class PyTorch(Peer):
    def __init__(self, call, grad=False):
        super().__init__("PyTorch", call, {1, THREADS})
        self.grad = grad

    @contextlib.contextmanager
    def setting(self, threads):
        torch.set_num_threads(threads)
        with torch.inference_mode(not self.grad):
            yield self.call


class TorchCompile(PyTorch):
    """With its weights frozen, which lets it fold and pack them. It compiles again for each thread count."""

    def __init__(self, module, *inputs):
        compiled = torch.compile(module, options={"freezing": True})
        super().__init__(lambda: compiled(*inputs))
        self.name = "torch.compile"


class NumPy(Peer):
    def __init__(self, call):
        super().__init__("NumPy", call)


class OnnxRuntime(Peer):
    """Exports a PyTorch module for these inputs."""

    def __init__(self, module, *inputs):
        super().__init__("ONNX Runtime", None, {1, THREADS})
        model = io.BytesIO()
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(module, inputs, model, dynamo=False)
        self.calls = {threads: self.load(model.getvalue(), threads, inputs) for threads in self.threads}

    @staticmethod
    def load(model, threads, inputs):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        feed = {given.name: tensor.numpy() for given, tensor in zip(session.get_inputs(), inputs)}
        names = [session.get_outputs()[0].name]
        return lambda: session.run(names, feed)[0]

    def setting(self, threads):
        return contextlib.nullcontext(self.calls[threads])


class Wick:
    """A Lua process that runs a race's code on request."""

    name, threads = "wick", (THREADS,)

    def __init__(self, race, folder):
        self.folder = Path(folder)
        tensors = {name: tensor.detach().contiguous().clone() for name, tensor in race.inputs.items()}
        safetensors.torch.save_file(tensors, self.folder / "inputs.safetensors")
        names = "".join(f"local {name} = inputs.{name}:to(device)\n" for name in race.inputs if name.isidentifier())
        code = f"local wick, nn, F, inputs = ...\nlocal device = {lua_string(race.device)}\n{names}{race.setup}\n"
        (self.folder / "case.lua").write_text(f"{code}return function() return {race.wick} end\n")
        self.process = subprocess.Popen(
            [LUA, Path(__file__).with_name("serve.lua"), folder, "grad" if race.grad else "no_grad"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "WICK_NUM_THREADS": str(THREADS)},
        )

    def await_reply(self):
        if not self.process.stdout.readline():
            raise Failure("wick's side raised the error above")

    def result(self):
        self.await_reply()
        tensors = safetensors.torch.load_file(self.folder / "result.safetensors")
        return torch.view_as_complex(tensors["pairs"]) if "pairs" in tensors else tensors["result"]

    def seconds(self, threads, repeats):
        start = time.perf_counter()
        print(repeats, file=self.process.stdin, flush=True)
        self.await_reply()
        return time.perf_counter() - start


@dataclasses.dataclass
class Race:
    wick: str  # a Lua expression, which sees wick, nn, F, device, inputs and each input by its name
    peers: list
    inputs: dict = dataclasses.field(default_factory=dict)
    setup: str = ""  # Lua statements, run once before it
    targets: dict = dataclasses.field(default_factory=dict)  # how many times faster than a peer wick aims to be
    atol: float = 1e-4
    rtol: float = 1e-4
    grad: bool = False
    device: str = "cpu"  # where wick puts the inputs that it sees by name
    steps: int = 1  # what times are divided by, where a call takes several steps
    flops: float = 0  # of a call, to show wick's rate
    turn_seconds: float = 0.1
    rest_seconds: float = 0.15  # the peers' threads spin for a while after their work, and would slow whoever goes next

    def check(self, result):
        worst = 0
        for peer in self.peers:
            expected = peer.result().detach()
            try:
                torch.testing.assert_close(result, expected, atol=self.atol, rtol=self.rtol, equal_nan=True)
            except AssertionError as difference:
                raise Failure(f"wick and {peer.name} disagree. {difference}") from None
            worst = max(worst, (result.to(torch.complex128) - expected).abs().nan_to_num().max().item())
        return worst

    def take_turn(self, contender, threads):
        """Seconds for a call, from the first batch of calls that is long enough to time. The first call only sizes it."""
        time.sleep(self.rest_seconds)
        repeats = math.ceil(self.turn_seconds / contender.seconds(threads, 1))
        while (seconds := contender.seconds(threads, repeats)) < self.turn_seconds / 2:
            repeats = round(repeats * self.turn_seconds / seconds)
        return seconds / repeats

    def best_times(self, contenders, rounds):
        """Contenders take turns, so that a busy spell on the machine falls on all alike."""
        best = {}
        for who in contenders * rounds:
            seconds = min(self.take_turn(who, threads) for threads in who.threads)
            best[who.name] = min(seconds, best.get(who.name, seconds))
        return best

    def measure(self, rounds):
        """The largest difference from a peer's result, and each contender's best seconds for a call."""
        with tempfile.TemporaryDirectory() as folder:
            wick = Wick(self, folder)
            with wick.process:
                return self.check(wick.result()), rounds and self.best_times([wick, *self.peers], rounds)

    def run(self, rounds):
        difference, best = self.measure(rounds)
        if not rounds:
            return f"agrees, to {difference:.2g}"
        own = best.pop("wick")
        parts = [f"wick {show_time(own / self.steps)}" + (f" ({self.flops / own / 1e9:.0f} GFLOP/s)" if self.flops else "")]
        for name, seconds in best.items():
            target = self.targets.get(name)
            verdict = f", {'meets' if seconds / own >= target else 'MISSES'} {target}x" if target else ""
            parts.append(f"{name} {show_time(seconds / self.steps)} ({seconds / own:.2f}x{verdict})")
        return " | ".join(parts)


@dataclasses.dataclass
class Budget:
    script: str  # Lua, for a process of its own, that prints one figure; PEAK_BYTES is an expression that it may use
    limit: float
    unit: str
    tries: int = 1  # the least figure counts

    def figure(self):
        process = subprocess.run([LUA, "-"], input=self.script, stdout=subprocess.PIPE, text=True, check=False)
        if process.returncode or not process.stdout:
            raise Failure("the script raised the error above")
        return float(process.stdout)

    def run(self, rounds):
        figure = min(self.figure() for _ in range(self.tries))
        return f"wick {figure:.3g}{self.unit} ({'meets' if figure <= self.limit else 'MISSES'} {self.limit}{self.unit})"


PEAK_BYTES = '(io.open("/proc/self/status"):read("*a"):match("VmHWM:%s*(%d+)") * 1024)'
