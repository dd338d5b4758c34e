"""Makes each maximum and minimum in TVM's own operators keep NaN and the infinities. Its ReLU turns NaN into 0."""

import math
from typing import Any

import tvm_ffi
from tvm import tirx

from supersonic_tasks.tvm.kernels.code import OWN, extreme

_EXTREMES = tirx.Max, tirx.Min


def keeping_nan(module: Any) -> Any:
    """Rewrite a module's functions. They must be scheduled already, since schedules know only the usual reductions."""
    return tirx.transform.prim_func_pass(_rewritten, opt_level=0)(module)


def _rewritten(function: Any, *_: Any) -> Any:
    if OWN in function.attrs:
        return function
    reduced = set()

    def note(store: Any) -> None:
        if isinstance(store.value, _EXTREMES):
            reduced.add(store.buffer)

    def from_infinity(store: Any) -> Any:
        """TVM starts a reduction from the largest finite value, which an infinity would never replace."""
        value = store.value
        if store.buffer not in reduced or not isinstance(value, tirx.FloatImm):
            return store
        if abs(value.value) != tirx.max_value(str(value.ty.dtype)).value:
            return store
        return tirx.BufferStore(store.buffer, tirx.const(value.value * math.inf, value.ty.dtype), store.indices)

    tvm_ffi.structural_walk(function.body, (tirx.BufferStore, note))
    callbacks = [(_EXTREMES, _extreme), (tirx.BufferStore, from_infinity)]
    return function.with_body(tvm_ffi.structural_map(function.body, callbacks))


def _extreme(node: Any) -> Any:
    return extreme(type(node), node.a, node.b) if "float" in str(node.ty.dtype) else node
