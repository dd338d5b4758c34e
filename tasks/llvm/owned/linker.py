"""Runs the user's link of lld's in three ways: as it is, to merge other bitcode, and with our code as LTO's output.

For the last, a stub takes the place of all the bitcode. It defines and needs the same symbols, so the linker takes the
same members from the same archives. The stub is a ThinLTO module, and lld finds our object in its cache of compiled
modules. It then treats that object exactly as it does its own LTO's, such as in the order of constructors.
"""

import functools
import itertools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from supersonic_tasks.common.binary import archives, objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unserved, Unsupported
from supersonic_tasks.llvm.clang import lto
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.owned import carrier

_MEMBER = re.compile(r"(.*)\((.*) at (\d+)\)")
_MAP_LINE = re.compile(r"^ *\w+ +\w+ +\w+ +\d+ (?:(\S.*)| {8}(\S.*):\((.*?)(?:\+0x\w+)?\))$", re.M)
_ANY_ORDER = re.compile(
    r"\.([ls]?(text|rodata|data|bss)|tdata|tbss|eh_frame|gcc_except_table|ARM\.(ex\w+|attributes)|debug_\w+|comment"
    r"|riscv\.attributes|stack_sizes|llvm\w*|note|rela?)\b|COMMON"
)
_OF_NOTE = (
    r"--?(plugin-opt|(thin)?lto[-=]|fat-lto|remap-inputs|opt-remarks|save-temps|reproduce|out-implib|why-extract"
    r"|print-archive-stats|print-symbol-order|gdb-index|debug-names)"
)
"""These options steer LTO, write a file that our links would overwrite, or read only one plan's debug information."""
_UNDERSTOOD = r"--?(plugin-opt=(-.*|O\d|mcpu=.*|thinlto.*|jobs=.*|cache-.*)|lto-(O|CGO)\d|thinlto-(jobs|cache-\w+).*)"
_ACROSS_FUNCTIONS = re.compile("ipra|merge-?func|codegen-data|split-machine|basic-block-|relocation-model")
"""With these options of LLVM's, one function's code may depend on another's, so that versions cannot be mixed."""
_LTO = "LTO"

Symbols = list[tuple[str, str]]
"""The name of each of a module's symbols, with the letter that `nm` gives it."""


@dataclass(frozen=True)
class Input:
    """A file of bitcode that the linker took."""

    name: str
    holder: str
    """The file that the linker was given: the bitcode itself, or its archive."""
    content: bytes


def require_ld_lld(link: Link, tools: Tools) -> None:
    """Raise `Unsupported` unless the linker and its options are ones that can be followed."""
    if "wasm-ld" in os.path.basename(link.linker[0]):
        raise Unserved("there is no policy for WebAssembly, but only recipes from supersonic deploy")
    lto.require_lld(link, tools)
    if link.option("-M|--?print-map|--?Map=-") or (link.option("--?cref") and not link.option("--?Map.*")):
        raise Unserved("its link prints a map: write that to a file with -Map")
    options = (each for each in link.linker if re.match(_OF_NOTE, each) and not re.fullmatch(_UNDERSTOOD, each))
    if unknown := next(itertools.chain(options, filter(_ACROSS_FUNCTIONS.search, link.llvm_options)), ""):
        raise Unsupported(f"its link has the option {unknown.removeprefix('-plugin-opt=').partition('=')[0]}")


def linker_of(link: Link, tools: Tools, folder: Path) -> tuple[Link, str]:
    """Run the jobs that come before a command's link, and return the linker's own command with what they printed.

    Each source that is compiled for LTO gets its cargo.
    """
    moved, printed = dict[str, str](), ""
    for job in link.jobs:
        at = len(job) - job[::-1].index("-o")
        output = moved[job[at]] = str(folder / f"unit-{len(moved)}{os.path.splitext(job[at])[1]}")
        words, bitcode = [moved.get(each, each) for each in job], b""
        if any(each.startswith("-flto") for each in job) and "-emit-llvm-bc" in job:
            tools.run.printed([*words, *carrier.UNOPTIMISED[1:]], link.directory)
            bitcode = Path(output).read_bytes()
        printed += tools.run.printed(words, link.directory)
        if bitcode:
            Path(output).write_bytes(
                carrier.loaded(Path(output).read_bytes(), carrier.cargo_of(job, link.words, bitcode))
            )
    words = [moved.get(each, each) for each in Link(link.linker, link.directory, link.linker, ()).words]
    return Link(tuple(words), link.directory, tuple(words), ()), printed


class Linker:
    """Creating one runs the link, which writes the user's own output. It raises `Failed` if that fails."""

    def __init__(self, link: Link, tools: Tools, folder: Path) -> None:
        """`link` is the linker's own command."""
        self.link, self._tools, self._folder = link, tools, folder
        named = re.findall(r"\0--?Map[=\0]([^\0]+)", "\0".join(link.command))
        self.map_file = tools.run.local(link.directory, named[-1]) if named else None
        """Where the user asked for a map."""
        (folder / "own").mkdir()
        added = [f"--lto-obj-path={folder}/own/own.lto.o", "--save-temps=resolution"]
        resolution = tools.run.local(f"{link.output}.resolution.txt")
        try:
            self.printed = tools.run.printed(
                self._command(*added, *([] if named else [f"-Map={folder}/map"])), link.directory
            )
            self._taken = _files_in(resolution) if resolution.exists() else []
        finally:
            resolution.unlink(missing_ok=True)
        self.own = objects.read(tools.run.local(link.output).read_bytes())
        self._map = (self.map_file or folder / "map").read_text(errors="replace")

    def running(self, tools: Tools) -> None:
        """Run all later steps by these tools, which may have limits that the user's own link had not."""
        self._tools = tools

    @functools.cached_property
    def inputs(self) -> list[Input]:
        """The bitcode that the linker took, in its order."""
        found, members = [], functools.cache(lambda holder: {each.offset: each for each in self._members(holder)})
        for name in self._taken:
            if (member := _MEMBER.fullmatch(name)) and not self._path(name).is_file():
                found.append(Input(f"{member[1]}({member[2]})", member[1], members(member[1])[int(member[3])].content))
            else:
                found.append(Input(name, name, self._path(name).read_bytes()))
        return found

    @functools.cached_property
    def baseline(self) -> Object:
        """The code that LTO made in the user's own link, as one object."""
        made = self._made
        if len(made) > 1:
            self._tools.run.printed(
                [self.link.command[0], "-r", "--unique", *map(str, made), "-o", "own.o"], str(self._folder)
            )
        return objects.read((made[0] if len(made) == 1 else self._folder / "own.o").read_bytes())

    @property
    def is_thin(self) -> bool:
        return [each.name for each in self._made] != ["own.lto.o"]

    @property
    def _made(self) -> list[Path]:
        files = (each for each in (self._folder / "own").iterdir() if each.stat().st_size)
        return sorted(files, key=lambda each: (len(each.name), each.name))

    @functools.cached_property
    def placed(self) -> dict[str, str]:
        """Maps each section of LTO's that the user's file holds to the output section that it is in."""
        return {section: output for output, file, section in _sections_in(self._map) if file == _LTO}

    @property
    def llvm_options(self) -> list[str]:
        """The options with which `opt` and `llc` see the processor as this link's LTO does."""
        moves = self.link.option(r"--?(shared|Bshareable|(no-)?pie|pic-executable)")
        options = [f"-relocation-model={'pic' if moves and 'no-' not in moves else 'static'}"]
        if processor := self.link.option(r"--?plugin-opt=mcpu=.*"):
            options.append(f"-{processor.partition('=')[2]}")
        return [*options, *self.link.llvm_options]

    @property
    def generator_options(self) -> list[str]:
        level = (self.link.option(r"--?lto-CGO\d") or self.link.option(r"--?(lto-|plugin-opt=)O[23]") or "2")[-1]
        return [*self.llvm_options, f"-O{level}", "-filetype=obj", "-function-sections", "-data-sections", "-addrsig"]

    def symbols(self, modules: Sequence[bytes]) -> list[Symbols]:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            for number, each in enumerate(modules):
                Path(folder, str(number)).write_bytes(each)
            command = [self._tools.beside("llvm-nm"), "--no-sort", "-P", "-A", *map(str, range(len(modules)))]
            listed = self._tools.run.printed(command, folder)
        found: list[Symbols] = [[] for _ in modules]
        for number, name, kind in re.findall(r"^(\d+): (.+) ([A-Za-z]) [-\w]+ \w+$", listed, re.M):
            found[int(number)].append((name, kind))
        return found

    def resolved(self, file: Object, listing: str) -> frozenset[str]:
        """Return the functions that a link found. A stripped file names those that it holds only in its map."""
        return file.resolved.union(re.findall(r"^ *\w+ +\w+ +\w+ +1 {17}(\w+)$", listing, re.M))

    def merged(self, modules: Sequence[bytes], *passes: str) -> Path:
        """Link these modules in place of the `inputs`, and return what the linker's passes, or these, make of them."""
        files = [self._write(f"module-{number}.bc", each) for number, each in enumerate(modules)]
        output = Path(tempfile.mkdtemp(dir=self._folder), "merged.bc")
        options = (
            "--lto-emit-llvm",
            "--save-temps=resolution",
            "-o",
            str(output),
            *(f"--lto-newpm-passes={each}" for each in passes),
        )
        self._tools.run.printed(self._replacing(files, self._folder, *options).command, self.link.directory)
        if more := sorted(set(_files_in(Path(f"{output}.resolution.txt"))) - set(files)):
            raise Unsupported(f"its unoptimised code also needs {more[0]}, which your link does not take")
        for each in files:
            os.remove(each)
        return output

    def linked(self, content: bytes) -> tuple[Object, str]:
        """Link with an object as LTO's output. Return the file and its map, or raise `Failed` or `Unsupported`."""
        stub, key = self._stub
        with tempfile.TemporaryDirectory(dir=self._folder) as name:
            folder = Path(name)
            (folder / key).write_bytes(content)
            link = self._replacing(
                [stub], folder, f"--thinlto-cache-dir={folder}", "--thinlto-cache-policy=prune_interval=1000h"
            )
            file, printed = link.run_to(folder / f"out-{self.link.output.name}", self._tools.run)
            listing = (folder / "map").read_text(errors="replace")
            if [each.name for each in folder.glob("llvmcache-*")] != [key]:
                raise Unsupported("its linker did not take our code")
        if warnings := [each for each in printed.splitlines() if "warning" in each and each not in self.printed]:
            raise Unsupported(f"the linker has something new to say of it: {warnings[0]}")
        if _order(listing) != _order(self._map):
            changed = sorted({each[0] for each in set(_order(listing)) ^ set(_order(self._map))}) or ["a section"]
            raise Unsupported(f"{changed[0]} would hold other things, or in another order")
        if changed := sorted(file.exported ^ self.own.exported):
            raise Unsupported(f"it would differ in exporting {changed[0]}")
        return file, listing

    @functools.cached_property
    def _stub(self) -> tuple[str, str]:
        """Write the stub, and return it with the name that lld looks for in its cache."""
        tools, folder = self._tools, self._folder
        symbols = [symbol for each in self.symbols([each.content for each in self.inputs]) for symbol in each]
        needed, in_bitcode = ({name for name, kind in symbols if kind in kinds} for kinds in ("U", "TDBRCWV"))
        defined = dict.fromkeys(each.name for each in self.baseline.symbols if each.defined and not each.local)
        cargo = carrier.cargo_in(self.inputs[0].content)
        assert cargo
        lines = [
            f'target triple = "{cargo.triple}"',
            *(f"define weak void {_global(each)}() {{ unreachable }}" for each in defined),
        ]
        for name in dict.fromkeys(
            name for name, kind in symbols if kind in "Uwv" and name not in in_bitcode and name not in defined
        ):
            lines.append(f"declare {'' if name in needed else 'extern_weak '}void {_global(name)}()")
        stub, text = str(folder / "stub.o"), self._write("stub.ll", "\n".join(lines).encode())
        tools.run.printed([tools.opt, "-module-summary", "-module-hash", text, "-o", stub], "/")
        options = f"--thinlto-cache-dir={folder}/cache", "--thinlto-single-module=stub.o", "-o", str(folder / "unused")
        tools.run.printed(self._replacing([stub], folder, *options).command, self.link.directory)
        (key,) = (folder / "cache").glob("llvmcache-*")
        return stub, key.name

    def _replacing(self, files: Sequence[str], folder: Path, *options: str) -> Link:
        """Return the link with these files in place of its bitcode. It writes its side files to `folder`."""
        holders, words = self._without_bitcode, list(self.link.command)
        libraries = {f"-l{form}" for each in map(os.path.basename, holders) for form in (each[3:-2], f":{each}")}
        at = next((at for at, word in enumerate(words) if word in holders or word in libraries), len(words))
        # A file's name is read as a pattern, and must have no = in it.
        remaps = [f"--remap-inputs={re.sub(r'[]=[*?{}]', '?', old)}={new}" for old, new in holders.items()]
        side_files = f"-Map={folder}/map", f"--dependency-file={folder}/dependencies"
        arguments = [*words[1:at], *files, *words[at:], *remaps, *side_files, *options]
        return replace(self.link, command=(words[0], self._response(arguments, folder)))

    @functools.cached_property
    def _without_bitcode(self) -> dict[str, str]:
        """Maps each holder of bitcode to what stands for it: nothing, or an archive of its other members."""
        found = {}
        for number, holder in enumerate(dict.fromkeys(each.holder for each in self.inputs)):
            found[holder] = os.devnull
            if native := [each for each in self._members(holder) if not each.content.startswith(carrier.BITCODE)]:
                (self._folder / str(number)).mkdir()
                found[holder] = self._write(f"{number}/{os.path.basename(holder)}", archives.written(native))
        return found

    def _command(self, *options: str) -> list[str]:
        return [self.link.command[0], self._response([*self.link.command[1:], *options], self._folder)]

    def _response(self, arguments: Sequence[str], folder: Path) -> str:
        quoted = ('"' + each.replace("\\", "\\\\").replace('"', '\\"') + '"' for each in arguments)
        (folder / "arguments").write_bytes(os.fsencode("\n".join(quoted)))
        return f"@{folder}/arguments"

    def _members(self, holder: str) -> list[archives.Member]:
        folder = os.path.dirname(holder)
        return list(
            archives.members(
                self._path(holder).read_bytes(), lambda name: self._path(os.path.join(folder, name)).read_bytes()
            )
        )

    def _path(self, name: str) -> Path:
        return self._tools.run.local(self.link.directory, name)

    def _write(self, name: str, content: bytes) -> str:
        (self._folder / name).write_bytes(content)
        return str(self._folder / name)


def _global(name: str) -> str:
    return (
        '@"\\01'
        + "".join(chr(each) if chr(each).isalnum() and each < 128 else f"\\{each:02X}" for each in name.encode())
        + '"'
    )


def _files_in(resolution: Path) -> list[str]:
    return [each for each in os.fsdecode(resolution.read_bytes()).splitlines() if not each.startswith("-r=")]


def _sections_in(listing: str) -> Iterator[tuple[str, str, str]]:
    """Yield each input section of a map, after its output section and its file."""
    output = ""
    for heading, file, section in _MAP_LINE.findall(listing):
        if heading:
            output = heading
        elif file != "<internal>":
            yield (
                output,
                _LTO if re.search(r"\.lto(\.[^/]*)?\.o\d*$|/llvmcache-\w+$", file) else os.path.basename(file),
                section,
            )


def _order(listing: str) -> list[tuple[str, str, str]]:
    """Return the sections of a map whose order a program may depend on, such as its constructors and its vectors."""
    return [
        key for key, _ in itertools.groupby(each for each in _sections_in(listing) if not _ANY_ORDER.match(each[2]))
    ]
