"""Count and time a training step: `python -m benchmarks.training_step SNAPSHOT [--baseline CHECKOUT]`.

It runs `models.train` for one epoch, and observes the steps of the first network and of the next stage, which may be a
stack of members. A step lies between two AdamW calls. Operator calls exclude views, which launch no kernel. A host copy
is a tensor that is made from host memory, which a GPU must receive. Each figure is per network.

The baseline must be able to read SNAPSHOT, so export it with that commit. Other arguments go to `models.train`.
"""

import argparse
import json
import runpy
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import torch
from torch.utils._python_dispatch import TorchDispatchMode

WARMUP_STEPS, COUNTED_STEPS, TIMED_STEPS = 4, 4, 16
STAGE_NAMES = "first network", "further members"


class MeasurementCompleteError(Exception):
    """All stages are measured, so training can stop."""


class OperatorCounter(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter({"operator calls": 0, "host copies": 0})

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator is torch.ops.aten.lift_fresh.default:
            self.counts["host copies"] += 1
        elif not operator.is_view:
            self.counts["operator calls"] += 1
        return operator(*arguments, **(keywords or {}))


class StepObserver:
    """A wrapper of the fused AdamW kernel that measures the steps of each new set of weights."""

    def __init__(self, apply_adamw):
        self.apply_adamw, self.results = apply_adamw, {}
        self.first_weight, self.weight_counts = None, []

    def __call__(self, weights, *arguments, **keywords):
        self.apply_adamw(weights, *arguments, **keywords)
        if weights[0] is not self.first_weight:
            self.first_weight, self.step, self.counter = weights[0], 0, OperatorCounter()
            self.weight_counts.append(weights[0].numel())
        self.step += 1
        if self.step == WARMUP_STEPS:
            self.counter.__enter__()
        elif self.step == WARMUP_STEPS + COUNTED_STEPS:
            self.counter.__exit__(None, None, None)
            self.start_times = self.read_clocks()
        elif self.step == WARMUP_STEPS + COUNTED_STEPS + TIMED_STEPS:
            self.record_stage()

    def read_clocks(self):
        if self.first_weight.is_cuda:
            torch.cuda.synchronize()
        return {"ms": 1000 * time.perf_counter(), "CPU ms": 1000 * time.process_time()}

    def record_stage(self):
        figures = {name: (now - self.start_times[name]) / TIMED_STEPS for name, now in self.read_clocks().items()}
        figures |= {name: count / COUNTED_STEPS for name, count in self.counter.counts.items()}
        network_count = self.weight_counts[-1] / self.weight_counts[0]
        figures = {name: round(value / network_count, 2) for name, value in figures.items()}
        self.results[STAGE_NAMES[len(self.results)]] = figures | {"networks": round(network_count)}
        if len(self.results) == len(STAGE_NAMES):
            raise MeasurementCompleteError


def observe_training(arguments):
    """Run `models.train` of the importable checkout, and print the figures of each stage as JSON."""
    torch._fused_adamw_ = observer = StepObserver(torch._fused_adamw_)
    with tempfile.TemporaryDirectory() as runs_directory, suppress(MeasurementCompleteError):
        options = [f"--set={option}" for option in ("epochs=1", "blend=false", "refit=false")]
        sys.argv[1:] = [*arguments, "--runs", runs_directory, "--tail=0", *options]
        runpy.run_module("models.train", run_name="__main__")
    print(json.dumps(observer.results))


def main():
    from benchmarks.baseline import CURRENT_CHECKOUT, add_baseline_argument, make_environment

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("snapshot")
    add_baseline_argument(parser)
    arguments, training_arguments = parser.parse_known_args()
    for name, checkout in (("baseline", arguments.baseline), ("current", CURRENT_CHECKOUT)):
        if checkout:
            command = [sys.executable, __file__, "--observe", arguments.snapshot, *training_arguments]
            environment = make_environment(checkout, TAILGRAPH_TEXT_ENCODER="")
            output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
            print(name, output.splitlines()[-1], flush=True)


if __name__ == "__main__":
    observe_training(sys.argv[2:]) if sys.argv[1:2] == ["--observe"] else main()
