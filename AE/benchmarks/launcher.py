"""The time that `supersonic-cc` adds to the compilation of an empty function."""

import json
import os
import shlex
import tempfile
from pathlib import Path

from AE.harness.timing import in_turns, seconds_of
from supersonic_tasks.common.builds import toolchain


def measure(out: Path) -> None:
    (out / "unit.c").write_text("void f(void) {}\n")
    (out / "other.c").write_text("void f(void) {}\n")
    found, edits = toolchain.find(""), ["drop:tailcallelim"]
    recipes = {"format": 1, "llvm": found.version, "units": {"unit.c": {"level": "-Oz", "edits": edits}}}
    (out / "recipes.json").write_text(json.dumps(recipes))
    plain, skip = shlex.join([found.clang, *found.flags, "-Oz", "-c"]), "-Xclang -disable-llvm-passes"
    steps = f"{plain} {skip} -emit-llvm unit.c && {found.opt} -Oz unit.bc -o tuned.bc && {plain} {skip} tuned.bc"
    commands = {
        "clang": f"{plain} other.c",
        "the launcher, passing through": f"supersonic-cc {plain} other.c",
        "the three stock commands": steps,
        "the launcher, replaying and checking": f"supersonic-cc {plain} unit.c",
    }
    variables = os.environ | {"SUPERSONIC_RECIPES": "recipes.json"}
    times = in_turns(commands, lambda name: seconds_of(commands[name], shell=True, cwd=out, env=variables), 31)
    for name, seconds in times.items():
        print(f"{name}: {1000 * seconds:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder))
