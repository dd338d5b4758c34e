"""The command `supersonic-halide`, which prints the path of the plugin that a generator loads with `-p`.

The plugin runs this module on a pipeline's file, and gets the scheduled pipeline back in the same file:

    python -m supersonic_tasks.halide.autoscheduler.plugin FILE TARGET [NAME=VALUE]...
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path

from supersonic.protocol import BadInput, SuperSonicError
from supersonic_tasks.halide.autoscheduler.scheduling import THREADS, applied
from supersonic_tasks.halide.frontend import generators
from supersonic_tasks.halide.pipeline.version import require_extra
from supersonic_tasks.halide.schedule import printer


def library() -> Path:
    """Return the plugin, which is compiled at its first use. It runs this Python."""
    require_extra()
    python = f"-DPYTHON={json.dumps(sys.executable, ensure_ascii=False)}"
    return generators.built(Path(__file__).with_name("plugin.cpp"), "-shared", python, *generators.linking())


def schedule_file(file: str, target: str, *settings: str) -> None:
    """Replace a serialised pipeline by the scheduled one, and write the schedule's C++ source beside it."""
    import halide as hl

    given = {"parallelism": str(THREADS)} | dict(each.split("=", 1) for each in settings)
    threads = given.pop("parallelism")
    if given or not threads.isdecimal():
        wrong = f"autoscheduler.{min(given)}" if given else f"autoscheduler.parallelism={threads}"
        raise BadInput(f"{wrong}: the one parameter is autoscheduler.parallelism, a number of threads")
    pipeline = generators.restored(Path(file))[0]
    Path(f"{file}.h").write_text(printer.cpp_statements(applied(pipeline, target, int(threads))))
    Path(file).write_bytes(hl.serialize_pipeline(pipeline))


def _reporting(job: Callable[[], object]) -> None:
    try:
        job()
    except SuperSonicError as problem:
        sys.exit(f"SuperSonic: {problem}")


def main() -> None:
    if sys.argv[1:]:
        sys.exit("supersonic-halide takes no arguments. It prints the path of the autoscheduler's plugin.")
    _reporting(lambda: print(library()))


if __name__ == "__main__":
    _reporting(lambda: schedule_file(*sys.argv[1:]))
