"""Checks that the files of a candidate's build keep the guarantees of the baseline's (see common/promises.py)."""

from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.binary import objects, promises
from supersonic_tasks.common.binary.objects import Object
from supersonic_tasks.common.binary.promises import Code
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.common.timing.executable import Executable
from supersonic_tasks.flags import compiler
from supersonic_tasks.flags.compiler import Compiler


class Inspection:
    """The baseline's disassembled files, which those of each candidate are compared with."""

    def __init__(self, cc: Compiler, baseline: Executable) -> None:
        files = {path: objects.read(path.read_bytes()) for path in baseline.files}
        with_code = {path: file for path, file in files.items() if file.has_code}
        # Prefer objects: they show more than the files linked from them, and hold no library code.
        chosen = {path: file for path, file in with_code.items() if not file.linked} or with_code
        self._baseline = {
            path.relative_to(baseline.folder): _disassemble_with_any(cc, path, file) for path, file in chosen.items()
        }

    def require_kept(self, built: Executable) -> None:
        """Raise `Failed` if the build lacks one of the baseline's files, or breaks one of its guarantees."""
        for name, (objdump, before) in self._baseline.items():
            if not (path := built.folder / name).is_file():
                raise Failed("invalid", f"it did not write {name}")
            file = objects.read(path.read_bytes())
            if file.content == before.file.content:
                continue
            if reason := promises.broken(before, Code.disassembled(file, objdump)):
                raise Failed("invalid", f"in {name.name}, {reason}")


def _disassemble_with_any(cc: Compiler, path: Path, file: Object) -> tuple[str, Code]:
    """Return the first objdump that can read the file, and its disassembly."""
    reason = ""
    for objdump in compiler.disassemblers(cc):
        try:
            return objdump, Code.disassembled(file, objdump)
        except Failed as failure:
            reason = str(failure)
    raise BadInput(f"{path.name} cannot be disassembled, so no candidate could be checked: {reason}")
