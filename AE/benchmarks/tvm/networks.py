"""Deploys whole models, and times their libraries in turn with other runtimes, each in a process of its own."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from AE.benchmarks.tvm import models
from AE.harness.deploys import cold_store, deployed
from AE.peers import openvino
from AE.report.markdown import Table
from AE.storage.records import kept
from supersonic.storage.provenance import cores
from supersonic_tasks.tvm.measure import outputs, timer
from supersonic_tasks.tvm.onnx import inputs

THREADS, BLOCKS = cores(), 7
ONNX_RUNTIME, OPENVINO = "ONNX Runtime", "OpenVINO"


def by_client(program: str | Path, folder: Path, **options: Any) -> dict[str, Any]:
    with cold_store():
        (result,) = deployed("tvm", program, folder, **options)["programs"]
    if "error" in result:
        raise SystemExit(result["error"])
    return result


def networks(out: Path, group: str = "fp32", evals: int = 50, programs: str = "") -> None:
    """Each ratio is over ONNX Runtime. The group is fp32 or int8."""
    ratios = "no search", "`prior`", "searched", OPENVINO, "no search, one thread"
    table = Table("model", "ONNX Runtime, ms", *ratios, "error", "seconds, no search", "seconds", digits=2)
    for name in programs.split(",") if programs else models.GROUPS[group]:
        runs = [_deployed(name, out, THREADS, *each) for each in (("client", 0), ("prior", 0), ("client", evals))]
        runtimes = {ONNX_RUNTIME: None, **{str(library): library for _, library in runs}, OPENVINO: None}
        if not models.ENTRIES[name].get("openvino", True):
            del runtimes[OPENVINO]
        theirs, *others = kept(out / f"{name}-{THREADS}-times.json", _times, name, out, THREADS, runtimes)
        over = [theirs / each for each in others] + [""] * (OPENVINO not in runtimes)
        runtimes = {ONNX_RUNTIME: None, "ours": _deployed(name, out, 1)[1]}
        alone = kept(out / f"{name}-one-thread-times.json", _times, name, out, 1, runtimes)
        (first, _), _, (searched, _) = runs
        rest = f"{first['figures']['error']:.1g}", round(first["seconds"]), round(searched["seconds"])
        table.add(name, f"{theirs:.3g}", *over, alone[0] / alone[1], *rest)
    table.add_geomeans()
    print(table)


def ranges(out: Path, threads: int = THREADS) -> None:
    """One library for each model, with no search, at sizes that it was not tuned at."""
    table = Table("model", "sizes", "ONNX Runtime, ms", "ratio at each", "ratio", digits=2)
    for name, entry in models.GROUPS["ranges"].items():
        runtimes, sizes = {ONNX_RUNTIME: None, "ours": _deployed(name, out, threads)[1]}, entry["sizes"]
        files = {size: out / f"{name}-{threads}-{size}-times.json" for size in sizes}
        theirs, ours = np.transpose([kept(files[each], _times, name, out, threads, runtimes, each) for each in sizes])
        cells = map(str, sizes), map("{:.3g}".format, theirs), map("{:.2f}".format, theirs / ours)
        table.add(name, *map(", ".join, cells), statistics.geometric_mean(theirs / ours))
    print(table)


def _deployed(name: str, out: Path, threads: int, method: str = "client", evals: int = 0) -> tuple[Any, Path]:
    folder = out.absolute() / f"{name}-{threads}-{method}-{evals}"

    def measured() -> dict[str, Any]:
        options = {"shape": models.ENTRIES[name].get("shape", ""), "threads": threads, "evals": evals, "method": method}
        result = by_client(models.provided(name, out / "models"), folder, **options)
        if (method, evals, threads) == ("client", 0, THREADS):
            _require_agreement_from_c(folder / result["artifacts"]["library"], models.shaped(name, out / "models"))
        return result

    result = kept(folder.with_suffix(".json"), measured)
    return result, folder / result["artifacts"]["library"]


def _require_agreement_from_c(library: Path, model: onnx.ModelProto) -> None:
    """Follow the commands in example.c, which runs on zeros. It must print what the library gives in Python."""
    source = library.with_name("example.c").read_text()
    commands, path = (
        source.partition("\n\n")[2].partition("*/")[0],
        f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    )
    printed = subprocess.check_output(
        f"set -e\n{commands}", shell=True, cwd=library.parent, env={**os.environ, "PATH": path}
    )
    zeros = map(np.zeros_like, models.example(model, *inputs.points(model)[0].values()))
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch, outputs.INPUTS), *zeros)
        with timer.started(str(library), THREADS, [Path(scratch)], scratch):
            found = outputs.stored(Path(scratch, f"{Path(scratch).name}.npz"))
    firsts = [float(each) for each in re.findall(rb"begins with (.*)", printed)]
    np.testing.assert_allclose(firsts, [each.flat[0] for each in found if each.size and each.dtype == "f"], 1e-5)


def _times(name: str, out: Path, threads: int, runtimes: Mapping[str, Path | None], size: int = 0) -> list[float]:
    """Return the milliseconds of each library, or with none, of the runtime of that name."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        onnx.save(model := models.shaped(name, out / "models"), file := Path(scratch, "model.onnx"))
        np.savez(Path(scratch, outputs.INPUTS), *models.example(model, size))
        openers = {OPENVINO: f"{openvino.__name__}:{openvino.opened.__name__}"}
        timers = [
            stack.enter_context(
                timer.started(str(each or file), threads, [Path(scratch)], opener=openers.get(label, ""))
            )
            for label, each in runtimes.items()
        ]
        return list(map(statistics.median, timer.in_turn(timers, BLOCKS)))
