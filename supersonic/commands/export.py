"""Export: let a client's policy leave, as code with no dependency or as an object that scores choices."""

import importlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from supersonic.learning import exports
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.learning.exports.formula import MARK, Formula
from supersonic.learning.models.policy import Policy
from supersonic.protocol.errors import BadInput, choose
from supersonic.storage.files import read_bytes, write_bytes


def export(run: str | os.PathLike[str], *, out: str | os.PathLike[str], format: str | None = None) -> Path:
    """Write the policy of a run or a client as `score(state, action, features)`, and return the file's path.

    `format` is "python", "c" or "onnx", and by default follows the file's suffix. It replaces only an earlier export.
    """
    file, by_suffix = Path(out), {suffix: name for name, suffix in exports.FORMATS.items()}
    if not (format or file.suffix in by_suffix):
        raise BadInput(f"the suffix of {file} names no format: give --format, one of {', '.join(exports.FORMATS)}")
    writer = importlib.import_module(
        f"{exports.__name__}.{choose('format', format or by_suffix[file.suffix], exports.FORMATS)}"
    )
    content = writer.written(Formula.of(Client.load(Path(run))), file.stem)
    try:
        if os.path.lexists(file) and not (file.is_file() and MARK.encode() in read_bytes(file)):
            raise BadInput(f"--out {file} is already there and is no earlier export, so it is left as it is")
        write_bytes(file, content)
    except OSError as error:
        raise BadInput(f"--out {file} cannot be written: {error.strerror}") from None
    return file


def load_policy(run: str | os.PathLike[str], components: Sequence[Callable[..., Any]] = ()) -> Policy:
    """Load the policy of a run or a client. Its `score` is the one that an export has, and `embed` gives its vectors.

    `components` are your own functions that the client was trained with.
    """
    return Client.load(Path(run)).policy(Components.of(components))
