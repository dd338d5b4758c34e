"""Lists the benchmarks and assigns each to a split. Only `build` needs Halide."""

from importlib import import_module
from typing import Any

from supersonic.protocol import Program

_TESTS = {
    "filters": ("harris", "hist", "max_filter", "unsharp", "nl_mean", "conv_layer", "st_chain"),
    "pyramids": ("interpolate", "lens_blur", "local_laplacian"),
}
GENERATED, VALIDATION = 400, 16


def programs() -> tuple[Program, ...]:
    found = [Program(name, project="applications", split="test") for names in _TESTS.values() for name in names]
    for seed in range(GENERATED):
        name = f"generated-{seed}"
        found.append(Program(name, project=name, split="validation" if seed < VALIDATION else "training"))
    return tuple(found)


def build(name: str) -> Any:
    """Define the named benchmark, and return its output Func."""
    for module, names in _TESTS.items():
        if name in names:
            return getattr(import_module(f"{__package__}.{module}"), name)()
    return import_module(f"{__package__}.generated").pipeline(int(name.removeprefix("generated-")))
