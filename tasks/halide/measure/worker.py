"""The worker process, which imports Halide once and forks for each job. A job's `folder` is that of its pipeline."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import halide as hl

from supersonic_tasks.common.process import locks, worker_loop
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.process.worker_loop import Reply, deadline
from supersonic_tasks.common.timing import paired
from supersonic_tasks.common.tolerance import Tolerance
from supersonic_tasks.halide.measure import cases, programs
from supersonic_tasks.halide.measure.bench import MEMORY_BYTES
from supersonic_tasks.halide.measure.builds import Built
from supersonic_tasks.halide.measure.cases import ESTIMATED, ODD, Case
from supersonic_tasks.halide.pipeline import ports


class Jobs:
    """The jobs that the service can ask of a worker, one method for each."""

    def prepare(self) -> Reply:
        return {}

    def expect(self, folder: str, plain: str, seconds: float) -> Reply:
        """Make the test cases, whose expected outputs come from the `plain` schedule, and keep its program."""
        here = Path(folder)
        with locks.working(), deadline(seconds):
            Built(here, schedule=plain).write_program(here / "plain")
            _make(Case(here / ESTIMATED), ports.load(here), here / "plain")
            odd = _make_least(Case(here / ODD), cases.odd(ports.load(here)), here / "plain")
        return {"sizes": [ESTIMATED, *odd], "target": str(hl.get_host_target())}

    def expect_more(
        self, folder: str, program: str, settings: Sequence[tuple[str, float]], exact: bool, seconds: float
    ) -> Reply:
        """Make the cases with other values of scalars and with small sizes, that the user's `program` runs.

        With `exact`, it must run them without rounding an output up.
        """
        here, estimated = Path(folder), ports.load(Path(folder))
        scalars = {each.name for each in estimated if each.kind == "scalar"}
        wanted = {
            "switched": {f"{n}={value}": cases.switched(estimated, n, value) for n, value in settings if n in scalars},
            "small": {name: cases.small(estimated, most) for name, most in cases.SMALL.items()},
        }
        with locks.working(), deadline(seconds):
            return {
                kind: [made for n, tries in each.items() for made in _make_least(Case(here / n), tries, program, exact)]
                for kind, each in wanted.items()
            }

    def autoschedule(self, folder: str, name: str, options: Mapping[str, str], file: str, seconds: float) -> Reply:
        with locks.working(), deadline(seconds):
            hl.load_plugin(str(Path(hl.install_dir(), "lib64", f"libautoschedule_{name.lower()}.so")))
            began = time.monotonic()
            Path(file).write_bytes(Built(Path(folder)).autoscheduled(name, options))
            return {"seconds": time.monotonic() - began}

    def build(self, folder: str, program: str, seconds: float, library: bool = False, **source: str) -> Reply:
        """Compile a schedule into a program. `source` has the arguments of `Built`.

        With `library`, the static library and the scheduled pipeline are written too, beside the program.
        """
        with locks.working(), deadline(seconds):
            built = Built(Path(folder), **source)
            if library:  # It is compiled from the file, so that its check holds for both.
                (file := Path(program).with_suffix(".hlpipe")).write_bytes(built.serialised())
                Built(Path(folder), str(file)).write_library(Path(program))
            else:
                built.write_program(Path(program))
        return {}

    def check(
        self, folder: str, program: str, sizes: Sequence[str], tolerance: Sequence[bool], seconds: float
    ) -> Reply:
        """Fail unless a program gives the expected outputs at these sizes. `seconds` limits one run."""
        with locks.working(), tempfile.TemporaryDirectory(dir=Path(program).parent) as outputs:
            for case in (Case(Path(folder, each)) for each in sizes):
                with deadline(2 + 3 * seconds), programs.started(program, case.folder, Path(outputs)):
                    pass
                if difference := case.difference(Path(outputs), Tolerance(*tolerance)):
                    raise Failed("wrong-output", difference)
        return {}

    def time(self, folder: str, files: Sequence[str], **race: Any) -> Reply:
        """Time programs against each other, each in a fresh process. `race` goes to `paired.race`."""
        with contextlib.ExitStack() as stack:
            with locks.working(), deadline(2 + 3 * len(files) * race["longest"]):
                running = [stack.enter_context(programs.started(each, Path(folder, ESTIMATED))) for each in files]
            return {"times": paired.race(running, **race)}

    def answer(self, job: str, arguments: Mapping[str, Any]) -> Reply:
        """Run the named job. An error from Halide, or a lack of memory, becomes the reply's outcome."""
        try:
            return {"outcome": "ok", **getattr(self, job)(**arguments)}
        except MemoryError:
            return {"outcome": "memory", "message": "out of memory"}
        except Failed as failure:
            return {"outcome": failure.outcome, "message": str(failure)}
        except hl.HalideError as error:
            return {"outcome": "invalid", "message": " ".join(str(error).split())[:500]}


def _make(case: Case, sized: Sequence[ports.Port], program: Path | str) -> None:
    case.write(sized)
    with programs.started(program, case.folder, case.folder):
        return


def _make_least(
    case: Case, tries: Iterable[Sequence[ports.Port]], program: Path | str, exact: bool = False
) -> list[str]:
    """Make a case from the first ports that a program can run, with the least buffers that it needs. List its name."""
    for sized in tries:
        with contextlib.suppress(Failed):
            case.write(sized, images=False)
            numbers = iter(programs.needs(program, case.folder))
            bounds = ([(next(numbers), next(numbers)) for _ in each.extents] for each in sized)
            least = [
                replace(port, mins=[low for low, _ in each], extents=[max(n, 1) for _, n in each])
                for port, each in zip(sized, bounds, strict=True)
            ]
            outputs = ((old, new) for old, new in zip(sized, least, strict=True) if old.kind == "output")
            if not exact or all(list(old.extents) == new.extents for old, new in outputs):
                _make(case, least, program)
                return [case.folder.name]
        shutil.rmtree(case.folder)
    return []


if __name__ == "__main__":
    worker_loop.serve(Jobs().answer, MEMORY_BYTES)
