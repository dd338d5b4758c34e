"""Gets the pipeline out of a Python file, a C++ generator, an `.hlpipe` file or a benchmark."""

import runpy
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import halide as hl

from supersonic.protocol import BadInput
from supersonic_tasks.halide.frontend import generators
from supersonic_tasks.halide.measure.compilers import CPP_SUFFIXES
from supersonic_tasks.halide.pipeline import bindings, definitions, ports

Loaded = tuple[Any, list[str] | None]
"""A pipeline and, if it comes from a generator, its arguments' names in order."""


def _from_python(path: str, generator: str, parameters: Mapping[str, str], autoscheduler: str) -> Loaded:
    sys.path.insert(0, str(Path(path).parent))
    sys.argv = [path]
    names = runpy.run_path(path)
    classes = {
        each._halide_registered_name: each
        for each in names.values()
        if isinstance(each, type) and issubclass(each, hl.Generator) and hasattr(each, "_halide_registered_name")
    }
    if callable(names.get("pipeline")) and not generator:
        return names["pipeline"](), None
    if not (classes or generator):
        raise BadInput("defines neither pipeline() nor a generator")
    # `_build_pipeline` is private, which is one reason why Halide's version is pinned.
    with hl.GeneratorContext(hl.get_host_target(), hl.AutoschedulerParams(autoscheduler)):
        built = classes[generators.chosen(generator, list(classes))](generator_params=dict(parameters))
        return built._build_pipeline(), [each.name for each in built._get_arginfos()]


def pipeline_in(source: str, folder: Path, settings: Mapping[str, str], autoscheduler: str) -> Loaded:
    if source.startswith("benchmark:"):
        from supersonic_tasks.halide.benchmarks import catalogue

        return catalogue.build(source.removeprefix("benchmark:")), None
    if source.endswith(CPP_SUFFIXES):
        return generators.pipeline(Path(source), folder, settings, autoscheduler)
    if source.endswith(".hlpipe"):
        try:
            definitions.read(content := Path(source).read_bytes())  # Halide would crash on a damaged file.
            return bindings.deserialised(content)[0], None
        except (definitions.Damaged, hl.HalideError) as error:
            raise BadInput(f"is not an .hlpipe file that Halide 21 can read: {error}") from error
    try:
        return _from_python(source, settings["generator"], ports.parameters(settings["parameter"]), autoscheduler)
    except BadInput:
        raise
    except (Exception, SystemExit) as error:
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == source]
        where = f" at line {lines[-1]}" if lines else ""
        raise BadInput(f"raised {type(error).__name__}{where}: {error}") from error
