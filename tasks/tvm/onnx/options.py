"""Reads the options that describe a model's inputs: `--shape`, and the NumPy archive of `--inputs`."""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from supersonic.protocol import BadInput
from supersonic_tasks.tvm.measure.errors import Unusable

Shapes = Mapping[str, Sequence[int]]


def parse_shapes(text: str) -> dict[str, list[int]]:
    """Parse the shapes of inputs and the sizes of named axes, such as `input=1x3x224x224 batch=4`."""
    shapes = {}
    while text := text.strip():
        found = re.match(r"([^=]+)=([1-9][0-9]{0,9}(?:x[1-9][0-9]{0,9})*)(?:\s|$)", text)
        if not found:
            raise BadInput(f"--shape {text}: write a name and sizes above zero, as in --shape input=1x3x224x224")
        name, sizes = found.groups()
        shapes[name] = [int(size) for size in sizes.split("x")]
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


def fitting_inputs(path: str, wanted: Mapping[str, tuple[Sequence[int], str]]) -> dict[str, NDArray[Any]] | None:
    """Return the user's inputs in the model's order, if there are any. Raise `Unusable` if they do not fit it."""
    if not path:
        return None
    given = read_inputs(path)
    found = [f"it lacks '{name}'" for name in wanted if name not in given]
    found += [f"the model has no input '{name}'" for name in given if name not in wanted]
    for name, (shape, kind) in wanted.items():
        if name in given and given[name].shape != tuple(shape):
            found.append(f"'{name}' has the shape {given[name].shape} for {tuple(shape)}")
        if name in given and given[name].dtype != kind:
            found.append(f"'{name}' has the type {given[name].dtype} for {kind}")
    if found:
        raise Unusable(f"cannot take --inputs {path}: {'; '.join(found)}")
    return {name: given[name] for name in wanted}
