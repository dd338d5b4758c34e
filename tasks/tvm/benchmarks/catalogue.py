"""Lists the benchmarks and assigns each to a split. Only `build` needs ONNX."""

from importlib import import_module
from typing import Any

from supersonic.protocol import Program

OPERATORS = ("matmul-512", "dense", "batch-matmul", "conv-3x3", "conv-1x1", "depthwise")
NETWORKS = ("resnet18", "mobilenet", "squeezenet", "vgg11", "encoder")
PUBLISHED = ("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "zfnet512")
GENERATED_NETWORKS, VALIDATION_NETWORKS = 32, 4
GENERATED, VALIDATION = 120, 12
_MODULES = ("networks", "operators", "training")
AS_SCRIPTS = "generated-"
"""These operators stand for TVMScript programs: they get none of our kernels, and their baseline is untuned TVM."""


def programs() -> tuple[Program, ...]:
    found = [Program(name, project="operators", split="test") for name in OPERATORS]
    found += [Program(name, project="networks", split="test") for name in NETWORKS]
    found += [Program(name, project=name, split="training") for name in PUBLISHED]
    for seed in range(GENERATED_NETWORKS):
        name = f"network-{seed}"
        found.append(Program(name, project=name, split="validation" if seed < VALIDATION_NETWORKS else "training"))
    for seed in range(GENERATED):
        # A search takes from each project in turn, so a few projects keep these from crowding out the networks.
        split = "validation" if seed < VALIDATION else "training"
        found.append(Program(f"{AS_SCRIPTS}{seed}", project=f"{split}-operators-{seed % 5}", split=split))
    return tuple(found)


def build(name: str) -> Any:
    """Return the named benchmark as an ONNX model."""
    networks, operators, training = (import_module(f"{__package__}.{each}") for each in _MODULES)
    if name in NETWORKS:
        return getattr(networks, name)()
    if name in OPERATORS:
        return operators.named(name)
    if name in PUBLISHED:
        return training.published(name)
    return (operators if name.startswith(AS_SCRIPTS) else training).generated(int(name.partition("-")[2]))
