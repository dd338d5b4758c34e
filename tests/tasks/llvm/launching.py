"""Forces edits on a file through `supersonic-cc`."""

import json
import os
import subprocess
import sys
from pathlib import Path

from supersonic.deploy import artifacts
from supersonic.protocol import Candidate, Program
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.service import LlvmTask

LAUNCHER = str(Path(sys.executable).with_name("supersonic-cc"))


def clang(*words, **options):
    tools = toolchain.find("")
    return subprocess.run([tools.clang, *tools.flags, *words], check=True, capture_output=True, **options)


def forced(source, edits, *flags, level="-Oz"):
    """Compile by a recipe, into the object's usual place. Returns what the launcher said."""
    tools = toolchain.find("")
    recipes = {"format": 1, "llvm": tools.version, "units": {source: {"level": level, "edits": edits}}}
    Path("recipes.json").write_text(json.dumps(recipes))
    command = [LAUNCHER, tools.clang, *tools.flags, level, *flags, "-c", source]
    done = subprocess.run(
        command, env=os.environ | {"SUPERSONIC_RECIPES": "recipes.json"}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def listing(file):
    return subprocess.check_output([toolchain.find("").objdump, "-dr", "--no-show-raw-insn", file], text=True)


def printed(*inputs):
    """Link and run."""
    clang(*inputs, "-o", "program")
    return subprocess.check_output(["./program"], text=True).split()


def exported_build(folder, build, plan, binary="app", **settings):
    """Export a plan, or a plan for each part, into `out`. Returns its `recipes.json`."""
    task = LlvmTask({"build": build, "binary": binary, **settings})
    exported = task.export(Program(folder, folder), Candidate(plan if isinstance(plan, str) else json.dumps(plan)))
    assert (exported.measurement.outcome, exported.refused) == ("ok", {}), exported.measurement.message
    artifacts.write(exported.artifacts, Path("out"), ".")
    return json.loads(Path("out/recipes.json").read_text())
