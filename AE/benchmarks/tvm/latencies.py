"""Times compiled TVM libraries of one benchmark side by side with ONNX Runtime and, for products, OpenBLAS."""

import functools
import os
import random
import statistics
import sys
import time
from collections.abc import Mapping

import numpy as np
import onnx
import tvm
from tvm import relax

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm.benchmarks import catalogue
from supersonic_tasks.tvm.measure import harness

BLOCKS, SECONDS = 9, 0.04
SETTLE = 0.25
"""Seconds for one runtime's spinning threads to fall asleep, before another runs."""


def milliseconds(name: str, threads: int, libraries: Mapping[str, str]) -> dict[str, float]:
    """Return the time of each by its label. Every library must give ONNX Runtime's output."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It is read when the library loads.
    import onnxruntime

    model, rng, options = catalogue.build(name), np.random.default_rng(0), onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    inputs = {
        each.name: rng.integers(1000, size=each.shape) if "int" in each.type else rng.random(each.shape, np.float32)
        for each in session.get_inputs()
    }
    (expected,), tensors = session.run(None, inputs), list(map(tvm.runtime.tensor, inputs.values()))
    runtimes: list[dict[str, paired.Runner]] = [{}, {"ONNX Runtime": lambda: session.run(None, inputs)}]
    if name in catalogue.OPERATORS and model.graph.node[0].op_type == "MatMul":
        a, b = [*inputs.values(), *map(onnx.numpy_helper.to_array, model.graph.initializer)][:2]
        runtimes.append({"OpenBLAS": functools.partial(np.matmul, a, b, out=expected.copy())})
    # The yardsticks' workers get cores of their own, as TVM's do.
    for thread in set(map(int, os.listdir("/proc/self/task"))) - {os.getpid()}:
        os.sched_setaffinity(thread, sorted(os.sched_getaffinity(0))[1:] or os.sched_getaffinity(0))
    harness.pin_threads()
    for label, file in libraries.items():
        run = functools.partial(relax.VirtualMachine(tvm.runtime.load_module(file), tvm.cpu())["main"], *tensors)
        if wrong := Tolerance(True, False).difference(run().numpy(), expected):
            sys.exit(f"{file}: {wrong}")
        runtimes[0][label] = run
    times: dict[str, list[float]] = {label: [] for runners in runtimes for label in runners}
    with locks.alone():
        for runners in runtimes * BLOCKS:
            time.sleep(SETTLE)
            for label, runner in random.sample(list(runners.items()), len(runners)):
                runs = max(3, int(SECONDS / min(paired.seconds_of(runner) for _ in range(2))))
                times[label].append(1000 * statistics.median(paired.seconds_of(runner) for _ in range(runs)))
    return {label: statistics.median(each) for label, each in times.items()}
