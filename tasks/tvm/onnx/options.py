"""Reads the options that describe a model's inputs: `--shape`, and the NumPy archive of `--inputs`."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import BadInput

Shapes = Mapping[str, Sequence[int | str]]
"""A size that is text is a range, such as `1..128`, or a sum of other axes and numbers, such as `past+1`."""
RANGE = re.compile(r"(\d{1,9})\.\.(\d{1,9})")
_SIZE = rf"(?:{RANGE.pattern}|[1-9][0-9]{{0,9}})"
_ONE_SHAPE = re.compile(rf"(?P<name>[^=]+)=(?:(?P<sizes>{_SIZE}(?:x{_SIZE})*)|(?P<sum>[\w.]+(?:\+[\w.]+)+))(?:\s|$)")


def parse_shapes(text: str) -> dict[str, list[int | str]]:
    """Parse the shapes of inputs and the sizes of named axes, such as `input=1x3x224x224 batch=1..4`."""
    shapes: dict[str, list[int | str]] = {}
    while text := text.strip():
        if not (found := _ONE_SHAPE.match(text)):
            advice = "write a name and sizes above zero, as in --shape input=1x3x224x224 or --shape length=1..128"
            raise BadInput(f"--shape {text}: {advice}")
        for low, high in RANGE.findall(found["sizes"] or ""):
            if int(high) < max(int(low), 1):
                raise BadInput(
                    f"--shape {found[0].strip()}: the range {low}..{high} must go upwards, and end above zero"
                )
        given = [found["sum"]] if found["sum"] else found["sizes"].split("x")
        shapes[found["name"]] = [int(each) if each.isdigit() else each for each in given]
        text = text[found.end() :]
    return shapes


def read_inputs(path: str) -> dict[str, NDArray[Any]]:
    """Return the arrays by name, or none if there is no path."""
    if not path:
        return {}
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = dict(archive)
    except OSError as error:
        raise BadInput(f"--inputs {path}: {error.strerror}") from None
    except MemoryError:
        raise BadInput(f"--inputs {path} is too large for this machine's memory") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RecursionError) as error:
        raise BadInput(f"--inputs {path} is no archive of arrays, as numpy.savez writes it: {error}") from None
    if others := [name for name, each in arrays.items() if not isinstance(each, np.ndarray)]:
        raise BadInput(f"--inputs {path} holds {others[0]}, which is no array")
    return {name: np.asarray(each, each.dtype.newbyteorder("="), order="C") for name, each in arrays.items()}
