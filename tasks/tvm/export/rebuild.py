"""Builds the tuned library of an ONNX model. It needs TVM, ONNX, ONNX Runtime, SymPy and a C compiler.

The model may have other weights than the one that was tuned, but not other layers. It is repaired and checked as that
one was.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tvm import relax

from supersonic.protocol import BadInput, MachineFault
from supersonic_tasks.tvm.export import checks, libraries, recipe
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.kernels.operations import Operation
from supersonic_tasks.tvm.kernels.schedule import Schedule
from supersonic_tasks.tvm.lowering import modules
from supersonic_tasks.tvm.measure import outputs, runtimes
from supersonic_tasks.tvm.measure.errors import CallFailed, Unusable, gist
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.measure.outputs import Error
from supersonic_tasks.tvm.onnx import graphs


def build(source: str, chosen: Recipe, database: str, file: str) -> None:
    def schedule_of(operation: Operation) -> Schedule:
        if (name := recipe.name_of(operation)) not in chosen.schedules:
            raise Unusable(f"has an operator that was not tuned, {name}: deploy it again")
        return Schedule.parse(chosen.schedules[name])

    target = modules.host(chosen.threads, chosen.target)
    module = modules.load(source, chosen.shapes, target, chosen.own_kernels)
    with target:
        module = relax.transform.MetaScheduleApplyDatabase(database)(module)
    if source.endswith(".py"):
        libraries.export(module, target, False, file)
    else:
        libraries.export_model(module, target, schedule_of, file)


def _checked_library(source: str, inputs: str, chosen: Recipe, database: str, folder: Path) -> str:
    """Repair, build and check a model in a folder, by the steps of a deploy."""
    repaired, file = checks.repair(source, chosen, inputs, str(folder / "model"))["source"], str(folder / "library.so")
    for node in modules.onnx_model(repaired, chosen.shapes).graph.node:
        if graphs.digest(node) in chosen.repaired:
            raise Unusable(f"needs its {graphs.label(node)} repaired: give the --inputs that it was deployed with")
    build(repaired, chosen, database, file)
    cases, run = checks.expect(source, chosen, inputs, str(folder))["cases"], runtimes.library(file)
    tolerance = Error(chosen.tolerance) if chosen.tolerance else Error(**checks.tolerance(source, chosen, cases))
    for case in map(Path, cases):
        found, expected = run(outputs.stored(case / outputs.INPUTS)), outputs.stored(case / outputs.EXPECTED)
        if difference := outputs.from_onnx_runtime(found, expected, chosen.floats, tolerance):
            raise Unusable(f"is refused: its library differs from ONNX Runtime, so deploy it again: {difference}")
    return file


def _write_library(source: str, inputs: str, file: str) -> None:
    folder = Path(sys.argv[0]).parent
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # TVM warns of much that does not apply.
    if not find_spec("onnxruntime"):
        raise BadInput("the library is checked against ONNX Runtime: pip install onnxruntime")
    try:
        chosen = Recipe(**json.loads((folder / recipe.FILE).read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(f"{folder / recipe.FILE} is damaged: {error}") from None
    (folder / "database/database_workload.json").stat()  # TVM would make an empty database, and tune nothing.
    with tempfile.TemporaryDirectory() as scratch:
        try:
            shutil.move(_checked_library(source, inputs, chosen, str(folder / "database"), Path(scratch)), file)
        except Unusable as error:
            raise BadInput(f"{source} {error}") from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the .onnx file")
    parser.add_argument("library", help="the .so file to write")
    parser.add_argument("--inputs", default="", help="an .npz file of inputs to check on, as for deploy")
    options = parser.parse_args()
    try:
        isolated(lambda: _write_library(options.model, options.inputs, options.library))
    except (CallFailed, OSError, MemoryError, MachineFault) as error:
        parser.exit(2, gist(error) + "\n")
