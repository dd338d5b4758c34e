"""Applies a plan to a link that does full LTO with `wasm-ld`, which cannot be given a pipeline.

So `opt` runs on the module that the linker's own LTO passes leave, and the link is repeated with that module in place
of its bitcode, and with no more passes.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.builds.commands import Unsupported
from supersonic_tasks.llvm.clang.lto import Linked, LtoLink
from supersonic_tasks.llvm.clang.steps import Tools
from supersonic_tasks.llvm.driver.jobs import Runner
from supersonic_tasks.llvm.driver.links import Link
from supersonic_tasks.llvm.edits.edit import Edit, settings_of

_BITCODE = b"BC\xc0\xde"
_RELOCATED = re.compile(rb"[\x80-\xff]{4}[\x00-\x0f]")
"""In an object, an index or address that the linker will fill in is padded to five bytes."""


class WasmLink(LtoLink):
    SAVE_TEMPORARIES = ("--save-temps",)

    def tuned(self, chosen: Sequence[Edit], run: Runner) -> Link:
        settings = settings_of(chosen, self.pipeline)
        options = [*self._thresholds, *settings.opt, f"-passes={settings.passes}"]
        module = self._folder / f"{hashlib.sha256(repr(options).encode()).hexdigest()[:16]}.o"
        run.printed([self._tools.opt, *options, str(self._module), "-o", str(module)], "/")
        return self._with_module(module).with_options([f"--mllvm={each}" for each in settings.codegen])

    def _repeated(self) -> Linked:
        """Linking a module again changes the order of its functions, so each function is compared by itself."""
        own, self._module = self._link(self.link, self._tools.run), self._folder / "whole.o"
        self._module.write_bytes(own.module)
        if _functions(self._link(self._with_module(self._module), self._tools.run).object) != _functions(own.object):
            raise Unsupported("with its flags, our steps with no edit do not give the same code as its own link does")
        return own

    def _with_module(self, module: Path) -> Link:
        """Return the link with one module in place of its bitcode files, and of the sources that it compiles."""
        sources = {job[-1] for job in self.link.compiles}

        def is_replaced(word: str) -> bool:
            if word in sources or not os.path.isfile(file := self._tools.run.local(self.link.directory, word)):
                return word in sources
            with open(file, "rb") as stream:
                return stream.read(len(_BITCODE)) == _BITCODE

        words = self.link.words
        first = next((at for at, word in enumerate(words) if is_replaced(word)), 1)
        command = (*words[:first], str(module), *(word for word in words[first:] if not is_replaced(word)))
        link = replace(self.link, command=command).with_flags(["-Wno-unused-command-line-argument"])
        return link.with_options(["--lto-O0", f"--lto-CGO{self._level}"])


def prepared(link: Link, tools: Tools, folder: Path, compile_flags: Sequence[str] = ()) -> LtoLink:
    """Make a link ready for tuning, in the way that its linker needs."""
    kind = WasmLink if "wasm-ld" in os.path.basename(link.linker[0]) else LtoLink
    return kind(link, tools, folder, compile_flags)


def _functions(file: Object) -> dict[str, bytes]:
    """Return the code of each function of an object, without the numbers that depend on their order."""
    functions = [each for each in file.symbols if each.function and each.section]
    length = max((each.address + each.size for each in functions), default=0)
    code = b"".join(file.bytes_of(each)[-length:] for each in file.table if each.executable)  # Without its heading.
    return {each.name: _RELOCATED.sub(b"?", code[each.address : each.address + each.size]) for each in functions}
