"""Runs a compiled module on stored inputs, and compares its outputs with the stored ones."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import relax

from supersonic_tasks.common.process import locks
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.tvm.measure import samples
from supersonic_tasks.tvm.measure.errors import Unusable
from supersonic_tasks.tvm.measure.outputs import difference
from supersonic_tasks.tvm.measure.runtimes import arrays

SIGNATURE = "signature.json"
_CORES = sorted(os.sched_getaffinity(0))


def pin_threads() -> None:
    """Pin each of TVM's threads to a core. Otherwise the calling thread often shares one with a spinning worker."""
    before = set(os.listdir("/proc/self/task"))
    tvm.runtime.num_threads()  # Starts the pool.
    threads = [threading.get_native_id(), *map(int, set(os.listdir("/proc/self/task")) - before)]
    for thread, core in zip(threads, _CORES, strict=False):
        os.sched_setaffinity(thread, {core})


def race(runners: Sequence[Callable[[], Any]], difference: Callable[[Any], str], **settings: Any) -> Reply:
    """Check the result of the first runner, and time them all. `settings` are those of `paired.race`."""
    with locks.working():
        pin_threads()
        with deadline(2 + 3 * settings["longest"]):
            result = runners[0]()
        if wrong := difference(result):
            raise Failed("wrong-output", wrong)
    return {"times": paired.race(runners, **settings)}


def is_graph(module: Any) -> bool:
    """Return whether a module has a Relax function, and not only TIR functions."""
    return any(isinstance(each, relax.Function) for each in module.functions.values())


def write_signature(module: Any, folder: Path) -> list[str]:
    """Record in `folder` how to call the module, and return the element types of its parameters.

    A graph is called through its `main`. In any other module, each public function is called in turn.
    """
    graph = is_graph(module)
    named = {name.name_hint: each for name, each in module.functions_items()}
    if graph and "main" not in named:
        raise Unusable("has no Relax function named main")
    public = {str(f.attrs["global_symbol"]): f for f in named.values() if f.attrs and "global_symbol" in f.attrs}
    called = {"main": named["main"]} if graph else dict(sorted(public.items()))
    functions = {name: [_tensor(name, each) for each in function.params] for name, function in called.items()}
    (folder / SIGNATURE).write_text(json.dumps({"graph": graph, "functions": functions}))
    return [kind for tensors in functions.values() for _, kind in tensors]


def _tensor(function: str, parameter: Any) -> tuple[list[int], str]:
    try:
        shape, kind = [each.value for each in parameter.ty.shape], str(parameter.ty.dtype)
    except (AttributeError, TypeError):
        raise Unusable(f"has a parameter '{parameter.name}' of {function} that is no tensor of fixed shape") from None
    if kind not in np.sctypeDict or np.dtype(kind).kind not in "fiub":
        raise Unusable(f"has a parameter '{parameter.name}' of type {kind}, which cannot be checked")
    return shape, kind


class Case:
    """A test case: a module's inputs and expected outputs, which are stored as files in its folder."""

    def __init__(self, folder: Path, signed: bool | None = None) -> None:
        """Load the inputs. With `signed`, which goes to `samples.plain`, they are drawn and stored first."""
        signature = json.loads((folder / SIGNATURE).read_text())
        self._folder, self._graph = folder, signature["graph"]
        self._functions: Mapping[str, samples.Tensors] = signature["functions"]
        tensors = [each for own in self._functions.values() for each in own]
        if signed is not None:
            for number, array in enumerate(samples.plain(tensors, signed)):
                np.save(folder / f"input-{number}.npy", array)
        self._arguments = [tvm.runtime.tensor(self._stored("input", number)) for number in range(len(tensors))]

    def runner(self, library: Any) -> Any:
        """Return a function that runs the library once, on the inputs."""
        if self._graph:
            main = relax.VirtualMachine(library, tvm.cpu())["main"]
            return lambda: main(*self._arguments)
        remaining = iter(self._arguments)
        calls = []
        for name, tensors in self._functions.items():
            calls.append((library[name], [next(remaining) for _ in tensors]))
        return lambda: [function(*arguments) for function, arguments in calls]

    def expect(self, result: Any) -> bool:
        """Store a run's outputs as the expected ones, and return whether they are all finite."""
        for stale in self._folder.glob("output-*.npy"):
            stale.unlink()
        finite = True
        for number, output in enumerate(self._outputs(result)):
            if self._graph or not np.array_equal(output, self._stored("input", number)):
                np.save(self._folder / f"output-{number}.npy", output)
                finite &= bool(np.isfinite(output).all())
        return finite

    def difference(self, result: Any, tolerance: Tolerance) -> str:
        """Describe how a run's outputs differ from the expected ones, or return "" if they agree."""
        for number, output in enumerate(self._outputs(result)):
            if (self._folder / f"output-{number}.npy").exists():
                wrong = difference(output, self._stored("output", number), tolerance)
                if wrong:
                    return wrong
        return ""

    def _outputs(self, result: Any) -> Iterator[NDArray[Any]]:
        """Yield a run's outputs. A graph returns them, and any other function writes them into its arguments."""
        return arrays(result if self._graph else self._arguments)

    def _stored(self, kind: str, number: int) -> Any:
        return np.load(self._folder / f"{kind}-{number}.npy", mmap_mode="r")
