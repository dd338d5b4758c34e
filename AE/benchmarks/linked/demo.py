"""Builds a library that nothing was trained on, plainly and with `SUPERSONIC_AUTO=size`, and prints both sizes."""

import shlex
import shutil
from pathlib import Path

from AE.benchmarks.linked.builds import shell
from AE.harness import command
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.corpus import sources

PROJECT = "hoedown"
FLAGS = "-Oz -flto -fuse-ld=lld -Wl,--gc-sections,--icf=all -w -shared -fPIC"


def main(out: Path) -> None:
    tree, tools = (
        shutil.copytree(sources.project_folder(PROJECT), out / PROJECT, dirs_exist_ok=True),
        toolchain.find(""),
    )
    build = f"{shlex.join([tools.clang, *tools.flags])} {FLAGS} *.c"
    shell(
        f"{build} -o plain.so && supersonic-cc {build} -o ours.so", tree, SUPERSONIC_AUTO="size", SUPERSONIC_STRICT="1"
    )
    before, after = (objects.read((tree / each).read_bytes()).size for each in ("plain.so", "ours.so"))
    print(f"\nWith SUPERSONIC_AUTO=size and no search, {PROJECT} as a shared library is {after:,} bytes.")
    print(f"That is {before - after:,} bytes smaller ({1 - after / before:.1%}) than with clang -Oz -flto.")


if __name__ == "__main__":
    command.run(main)
