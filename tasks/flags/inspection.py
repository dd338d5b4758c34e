"""Checks that the files of a candidate's build keep the baseline's promises (see common/binary/promises.py)."""

from collections.abc import Collection
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.binary.reference import Reference
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.flags.builders import Built
from supersonic_tasks.flags.compiler import Compiler

_WRAPPER = "__wrap_"


class Inspection:
    """The baseline's files, which those of each candidate are compared with."""

    def __init__(self, cc: Compiler, baseline: Built, contracts: bool, linked: Collection[Path] = ()) -> None:
        """If some of its `linked` files are given, only those are compared."""
        files = {path: objects.read(path.read_bytes()) for path in baseline.executable.files}
        names = (each.name for file in files.values() for each in file.symbols)
        wrapped = {name.removeprefix(_WRAPPER) for name in names if name.startswith(_WRAPPER)}
        with_code = {path: file for path, file in files.items() if file.has_code or baseline.is_object}
        # Prefer objects: they show more than the files linked from them, and hold no library code.
        chosen = {path: file for path, file in with_code.items() if not file.linked} or with_code
        chosen = {path: files[path] for path in linked} or chosen
        objdump, self._alone = toolchain.objdump_of(cc.command), baseline.is_object
        self._references = {
            path.relative_to(baseline.executable.folder): _reference(path, file, objdump, contracts, wrapped)
            for path, file in chosen.items()
        }
        self.fuses = any(each.fuses for each in self._references.values())

    @property
    def code(self) -> list[Code]:
        return [each.promises.baseline for each in self._references.values()]

    def require_kept(self, built: Built, whole: bool = False) -> None:
        """Raise `Failed` if the build lacks one of the baseline's files, or breaks one of its promises.

        `whole` is as for `Promises`.
        """
        for name, reference in self._references.items():
            if not (path := built.executable.folder / name).is_file():
                raise Failed("invalid", f"it did not write {name}")
            if reason := reference.rejection(objects.read(path.read_bytes()), not self._alone, whole):
                raise Failed("invalid", f"in {name.name}, {reason}")


def _reference(path: Path, file: Object, objdump: str, contracts: bool, wrapped: Collection[str]) -> Reference:
    """A build may use other compilers too, and LLVM's objdump knows all their targets."""
    fallback = not objdump
    try:
        return Reference(file, objdump or toolchain.find("").objdump, contracts, wrapped=wrapped)
    except Failed as failure:
        if fallback:
            raise BadInput(f"{path.name} cannot be disassembled, so no candidate could be checked: {failure}") from None
    return _reference(path, file, "", contracts, wrapped)
