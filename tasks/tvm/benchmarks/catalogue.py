"""The benchmarks' names and split. Only `build` needs ONNX."""

from importlib import import_module
from typing import Any

from supersonic.protocol import Program

OPERATORS = ("matmul-512", "dense", "batch-matmul", "conv-3x3", "conv-1x1", "depthwise")
NETWORKS = ("resnet18", "mobilenet", "squeezenet", "vgg11", "encoder")
GENERATED, VALIDATION = 120, 12


def programs() -> tuple[Program, ...]:
    splits = ["validation"] * VALIDATION + ["training"] * (GENERATED - VALIDATION)
    return (
        *(Program(name, project="operators", split="test") for name in OPERATORS),
        *(Program(name, project="networks", split="test") for name in NETWORKS),
        *(Program(f"generated-{seed}", project=f"generated-{seed}", split=s) for seed, s in enumerate(splits)),
    )


def build(name: str) -> Any:
    if name in NETWORKS:
        return getattr(import_module(f"{__package__}.networks"), name)()
    operators = import_module(f"{__package__}.operators")
    return operators.named(name) if name in OPERATORS else operators.generated(int(name.removeprefix("generated-")))
