"""A call to one of our kernels in a Relax graph. Until the kernel has a schedule, its name holds its operation."""

import base64
import functools
import pickle
from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from supersonic_tasks.tvm.kernels.operations import Operation

_PREFIX = "kernel:"


def call(operation: Operation, arguments: Sequence[Any], result: Any) -> Any:
    """`result` is the type of the output. The name never leaves this process."""
    name = _PREFIX + base64.b64encode(pickle.dumps(operation)).decode()
    return relax.call_dps_packed(name, relax.Tuple(arguments), result)


def operation_of(value: Any) -> Operation | None:
    """Return the operation of such a call, or `None` for anything else."""
    is_packed = isinstance(value, relax.Call) and value.op == tvm.ir.Op.get("relax.call_dps_packed")
    name = getattr(value.args[0], "global_symbol", "") if is_packed else ""
    return _named(str(name)) if name.startswith(_PREFIX) else None


@functools.cache
def _named(name: str) -> Operation:
    return pickle.loads(base64.b64decode(name.removeprefix(_PREFIX)))
