"""Adams2019's own autotuning loop, which samples schedules, times them, and retrains its cost model.

It is Halide's script, changed only in its favour for a short run on a small machine: it uses this machine's threads,
compiles RunGen once, does not pause, and retrains after every few samples.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import halide as hl

from AE.benchmarks.halide import generators, rungen
from AE.benchmarks.halide.rungen import HALIDE
from AE.harness import debian
from supersonic.storage.provenance import cores

BATCH = 8


def best_program(name: str, seconds: float, folder: Path) -> tuple[Path, int]:
    """Tune an application for so long. Return the RunGen program of the fastest sample, and the count of samples."""
    work = (folder / f"autotuning-{name}").absolute()
    shutil.rmtree(work, ignore_errors=True)
    source, generator, tools = Path(generators.provided(name, work).path), work / "generator", work / "tools"
    tools.mkdir()
    for each in (*HALIDE.glob("bin/*"), *HALIDE.glob("lib64/*.so")):
        (tools / each.name).symlink_to(each)
    paths = f"-L{HALIDE / 'lib64'}", f"-Wl,-rpath,{HALIDE / 'lib64'}"
    linking = *paths, "-lHalide_GenGen", "-lHalide", *rungen.LIBRARIES
    includes = (f"-I{HALIDE / each}" for each in ("include", "share/tools"))
    subprocess.run(["c++", "-std=c++17", "-w", *includes, source, *linking, "-o", generator], check=True)
    (script := work / "loop.sh").write_text(_script(rungen.main_object(folder).absolute()))
    registered = re.findall(r"HALIDE_REGISTER_GENERATOR\(\w+, (\w+)", source.read_text())[0]
    weights = debian.upstream_source("halide") / "src/autoschedulers/adams2019/baseline.weights"
    command = ["bash", script, generator, registered, hl.get_host_target(), weights, tools, HALIDE, work / "samples"]
    with (
        open(work / "log", "w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, start_new_session=True) as loop,
    ):
        with contextlib.suppress(subprocess.TimeoutExpired):
            raise SystemExit(f"the autotuning loop ended early, with {loop.wait(seconds)}: see {work / 'log'}")
        os.killpg(loop.pid, signal.SIGKILL)
    times = {each.with_name("bench"): rungen.reported(each.read_text()) for each in work.glob("samples/*/*/bench.txt")}
    return min(times, key=times.__getitem__), len(times)


def _script(main: Path) -> str:
    text, threads = (HALIDE / "share/tools/adams2019_autotune_loop.sh").read_text(), cores()
    changes = {
        r"(parallelism|HL_NUM_THREADS|num_cores)=32": rf"\1={threads}",
        r"BATCH_SIZE=32": f"BATCH_SIZE={BATCH}",
        r"epochs=\S+": "epochs=32",
        r"NUM_BATCHES=1": "NUM_BATCHES=1000",
        r"\$\{HALIDE_DISTRIB_PATH\}/tools/RunGenMain.cpp": str(main),
        r"sleep 1\b": "sleep 0.05",
        r"stmt,assembly,": "",
        r'TIMEOUT_CMD="timeout"': 'TIMEOUT_CMD="timeout --foreground"',  # Else its children leave the process group.
    }
    for old, new in changes.items():
        text = re.sub(old, new, text)
    return text
