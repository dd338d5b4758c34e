"""Reads a search space from a TOML file."""

import codecs
import os
import tomllib
from pathlib import Path
from typing import Any

from supersonic.protocol.errors import BadInput, choose
from supersonic.storage import files, limits
from supersonic.storage.request import SPACE_KEYS

DOTS_PER_LINE = 1000
"""Each dot of a key opens a table, and tomllib's time and memory grow with the square of their number."""


def read(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return the file's arguments for `SuperOptimizer`. Folders in it are relative to the file."""
    try:
        content = files.read_bytes(Path(path), limits.POLICY_BYTES)
        is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        lines = content.decode("utf-16" if is_utf16 else "utf-8-sig").splitlines()
        if any(line.count(".") > DOTS_PER_LINE for line in lines):
            raise ValueError(files.TOO_DEEP)
        table = files.parse(tomllib.loads, "\n".join(lines))
    except OSError as error:
        raise BadInput(f"the policy file {path} cannot be read: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise BadInput(f"the policy file {path} is not TOML in UTF-8: {error}") from None
    except BadInput:
        raise
    except ValueError as error:
        raise BadInput(f"the policy file {path} cannot be read: {error}") from None
    if not table:
        raise BadInput(f"the policy file {path} sets nothing. Its keys are {', '.join(SPACE_KEYS)}")
    spellings = SPACE_KEYS | {name: name for name in SPACE_KEYS.values()}
    arguments: dict[str, Any] = {}
    for key, value in table.items():
        name = spellings[choose(f"key in {path}:", key.replace("-", "_"), spellings)]
        if name in arguments:
            raise BadInput(f"{path} sets '{key}' twice")
        if name in ("datapath", "bert_model"):
            if not isinstance(value, str):
                raise BadInput(f"{path}: '{key}' must be text, not {value!r}")
            resolved = Path(path).parent / value
            value = str(resolved) if name == "datapath" or resolved.is_dir() else value
        arguments[name] = value
    return arguments
