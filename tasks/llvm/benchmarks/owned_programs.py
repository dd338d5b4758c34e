"""The corpus's projects as whole programs for the owned pipeline, on which its plans and its policies are trained.

A name is `owned`, the processor and the project, as in `owned/thumb/lua`. A project is linked as a program that uses
each of its functions that no other of its files calls. These links leave symbols undefined, and cannot be run.
"""

import hashlib
import re
import tempfile
import weakref
from pathlib import Path

from supersonic.protocol import BadInput, Program
from supersonic_tasks.common.builds.toolchain import Toolchain
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.common.machine.home import provided
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.benchmarks.whole_programs import HOSTED, TARGETS
from supersonic_tasks.llvm.driver import jobs, links
from supersonic_tasks.llvm.linked.owned_search import OwnedSearch
from supersonic_tasks.llvm.owned import carrier, linker
from supersonic_tasks.llvm.owned.program import OwnedProgram
from supersonic_tasks.llvm.projects.unit_set import on_all_cores
from supersonic_tasks.llvm.units.compiler import Compiler

KIND = "owned"
MOST_FILES, MOST_CXX_FILES = 44, 12
"""Of a project's files, the first so many are linked, which keeps an evaluation to a few seconds."""
_GENERATED = re.compile(r"scanners|static_dict|houdini_html_u|cmark-gfm/src/utf8|backward_references\.")
"""These files are mostly tables, or code that was generated. They take long to compile, and teach little."""
_LINK = "-fuse-ld=lld -nostdlib -Wl,--gc-sections,--icf=all"
_LINK += " -Wl,--unresolved-symbols=ignore-all,--noinhibit-exec,-z,muldefs,-e,0"
_LIBRARIES = ("-lstdc++", "-lm", "-lc", "-lgcc_s")


def benchmarks(processor: str) -> tuple[Program, ...]:
    """Return the projects that compile for a processor. Firmware's C library has no headers for the others."""
    projects = {each.project: each for each in sources.benchmarks()}
    return tuple(
        Program(f"{KIND}/{processor}/{name}", project=name, split=each.split)
        for name, each in projects.items()
        if processor == "x86-64" or (each.name.endswith(".c") and name not in HOSTED)
    )


def is_one(program: Program) -> bool:
    return not (program.path or program.content) and any(
        program.name == each.name for processor in TARGETS for each in benchmarks(processor)
    )


def opened(program: Program, compiler: Compiler) -> OwnedSearch:
    folder = tempfile.TemporaryDirectory()
    search = OwnedSearch(load(program, compiler, Path(folder.name)), is_benchmark=True)
    weakref.finalize(search, folder.cleanup)
    return search


def load(program: Program, compiler: Compiler, folder: Path, files: int = MOST_FILES) -> OwnedProgram:
    _, processor, project = program.name.split("/")
    tools, clang = compiler.tools(compiler.warm), compiler.toolchain
    target = [*clang.flags, *TARGETS[processor].split(), "-Oz", "-flto", "-w", "-DCMS_NO_PTHREADS"]
    names = [each.name for each in sources.benchmarks() if each.project == project and not _GENERATED.search(each.name)]
    names = names[: files if names[0].endswith(".c") else min(files // 2, MOST_CXX_FILES)]
    made = list(filter(None, on_all_cores(lambda name: _object(name, clang, target), names).values()))
    if not made:
        raise BadInput(f"{program.name} does not compile: for firmware it needs Debian's libnewlib-dev")
    listed = tools.run.printed([tools.beside("llvm-nm"), "-P", *made], "/")
    defined, called = (set(re.findall(rf"^(\S+) {kind} ", listed, re.M)) for kind in "TU")
    command = [clang.clang, *target, *_LINK.split(), *(f"-Wl,-u,{each}" for each in sorted(defined - called)), *made]
    link = links.ask(
        [*command, *(_LIBRARIES if processor == "x86-64" else ()), "-o", "program"], str(folder), tools.run
    )
    assert link
    own = linker.Linker(linker.linker_of(link, tools, folder)[0], tools, folder)
    return OwnedProgram(own, clang.clang, tools, compiler.actions.edits, folder)


def _object(name: str, clang: Toolchain, flags: list[str]) -> str:
    """Compile a file once, with its cargo. A few files do not compile for firmware, and have no object."""
    source, run = sources.locate(Program(name), (), ()), jobs.Runner()

    def build(folder: Path) -> None:
        output = folder / "unit.o"
        command = [clang.clang, *flags, *source.flags, "-c", source.file, "-o", str(output)]
        run.printed([*command, *carrier.UNOPTIMISED], source.directory)
        cargo = carrier.cargo_of(jobs.ask(command, source.directory, run)[0], command, output.read_bytes())
        run.printed(command, source.directory)
        output.write_bytes(carrier.loaded(output.read_bytes(), cargo))

    key = hashlib.sha256(repr((clang.fingerprint, source, flags)).encode()).hexdigest()[:16]
    try:
        return str(provided(f"built/carrier-{key}", build) / "unit.o")
    except Failed:
        return ""
