"""Edits a serialised pipeline where Halide has no call for the job."""

from collections.abc import Container, Iterator, Sequence

from supersonic_tasks.halide.pipeline.tables import FUSE, UNDEFINED, Table, write

_PURE_VAR, _PURE_RVAR, _IMPURE_RVAR = range(3)
_INLINE = Table("level", {"func": "", "stage": -1, "variable": ""})


def without_schedule(content: bytes, own: bytes) -> bytes:
    """Take the schedule out. Estimates stay, and so does the Func that an `rfactor` made.

    What `bound` says stays for the Funcs and variables that also have one in the user's `own` pipeline.
    """
    root = Table.root(content)
    bounds = {(func.name, each.variable) for func in Table.root(own).funcs for each in func.storage.bounds}
    return write(root.changed(funcs=[_unscheduled(each, bounds) for each in root.funcs]))


def loadable(content: bytes) -> bytes:
    """Let Halide read a pipeline that prefetches an input, by making that one of the file's own parameters.

    Halide looks nowhere else for it. Such an input cannot be replaced as the file is read.
    """
    root = Table.root(content)
    definitions = (each for func in root.funcs if not func.extern for each in (func.pure, *func.updates))
    prefetched = {name for each in definitions for name in _prefetched(each)}
    moved = [_parameter(each) for each in root.inputs if each.name in prefetched]
    inputs = [each for each in root.inputs if each.name not in prefetched]
    return write(root.changed(parameters=[*root.parameters, *moved], inputs=inputs)) if moved else content


def _prefetched(definition: Table) -> Iterator[str]:
    yield from (each.name for each in definition.nest.prefetches)
    for each in definition.specialisations:
        yield from _prefetched(each.definition)


def _parameter(image: Table) -> Table:
    same = {name: getattr(image, name) for name in ("buffer", "type", "dimensions", "name")}
    free = Table(
        "constraint", dict.fromkeys(("min", "extent", "stride", "estimated_min", "estimated_extent"), UNDEFINED)
    )
    one = Table("int", {"value": 1, "type": Table("type", {"bits": 32, "lanes": 1})})
    constraints = [free.changed(stride=one), *[free] * (image.dimensions - 1)]
    return Table("parameter", {**same, "defined": True, "alignment": image.type.bits // 8, "constraints": constraints})


def _unscheduled(func: Table, bounds: Container[tuple[str, str]]) -> Table:
    dimensions = [
        Table("dimension", {"variable": each, "alignment": UNDEFINED, "bound": UNDEFINED, "fold": UNDEFINED})
        for each in func.arguments
    ]
    kept = [each for each in func.storage.bounds if each.modulus.kind == "undefined"]
    storage = {
        **dict.fromkeys(("store", "compute", "hoist"), _INLINE),
        "dimensions": dimensions,
        "bounds": [each for each in kept if (func.name, each.variable) in bounds],
        "estimates": func.storage.estimates,
        "wrappers": [],
        "ring": UNDEFINED,
        "eviction": UNDEFINED,
    }
    if func.extern:  # Its function may rely on the tiles and the layout that it was given.
        return func.changed(storage=Table("storage", storage | {"dimensions": func.storage.dimensions}))
    pure, *updates = (
        each.changed(specialisations=[], nest=_plain_nest(each.nest, func.arguments))
        for each in (func.pure, *func.updates)
    )
    return func.changed(storage=Table("storage", storage), pure=pure, updates=updates)


def _plain_nest(nest: Table, arguments: Sequence[str]) -> Table:
    """The loops go back to the reduction's variables, the pure ones, and Halide's dummy outermost one."""
    roles = {each.variable: each.role for each in nest.loops}
    for split in reversed(nest.splits):
        if split.operation == FUSE:
            roles |= dict.fromkeys((split.outer, split.inner), roles.get(split.old, _IMPURE_RVAR))
        else:
            roles[split.old] = max(roles.get(each, _PURE_VAR) for each in (split.outer, split.inner))
    loops = [(each.variable, max(_PURE_RVAR, roles.get(each.variable, _IMPURE_RVAR))) for each in nest.domain]
    loops += [(name, _PURE_VAR) for name in (*arguments, "__outermost") if name in roles]
    plain = {
        "domain": nest.domain,
        "loops": [Table("loop", {"variable": name, "role": role}) for name, role in loops],
        "fusion": nest.fusion.changed(level=_INLINE),
        **{name: [] for name in ("splits", "prefetches", "fused")},
    }
    return Table("nest", plain)
