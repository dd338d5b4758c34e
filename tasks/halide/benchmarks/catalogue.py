"""The benchmarks' names and split. Only `build` needs Halide."""

from importlib import import_module
from typing import Any

from supersonic.protocol import Program

_TESTS = {
    "filters": ("harris", "hist", "max_filter", "unsharp", "nl_mean", "conv_layer", "st_chain"),
    "pyramids": ("interpolate", "lens_blur", "local_laplacian"),
}
GENERATED, VALIDATION = 60, 12


def programs() -> tuple[Program, ...]:
    tests = (Program(name, project="applications", split="test") for names in _TESTS.values() for name in names)
    splits = ["validation"] * VALIDATION + ["training"] * (GENERATED - VALIDATION)
    return (
        *tests,
        *(Program(f"generated-{seed}", project=f"generated-{seed}", split=s) for seed, s in enumerate(splits)),
    )


def build(name: str) -> Any:
    for module, names in _TESTS.items():
        if name in names:
            return getattr(import_module(f"{__package__}.{module}"), name)()
    return import_module(f"{__package__}.generated").pipeline(int(name.removeprefix("generated-")))
