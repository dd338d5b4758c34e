"""Provides the models of `models.toml`, and random inputs for them."""

import math
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper, version_converter

from supersonic_tasks.tvm.measure import samples
from supersonic_tasks.tvm.measure.isolation import isolated
from supersonic_tasks.tvm.onnx import graphs, inputs, options, reader

GROUPS = tomllib.loads(Path(__file__).with_name("models.toml").read_text())
ENTRIES = {name: each for group in GROUPS.values() for name, each in group.items()}


def provided(name: str, folder: Path) -> Path:
    entry, file = ENTRIES[name], folder / f"{name}.onnx"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        if "hub" in entry:
            content = Path(hf_hub_download(entry["hub"], entry["file"])).read_bytes()
        elif "wheel" in entry:
            content = _from_wheel(entry["wheel"], entry["file"])
        elif "zoo" in entry:
            content = _with_weights(entry["zoo"]).SerializeToString()
        else:
            content = isolated(lambda: _quantised(shaped(entry["quantised"], folder), entry["form"]))
        file.write_bytes(content)
    return file


def shaped(name: str, folder: Path) -> onnx.ModelProto:
    """Return a model with its shapes declared, as each runtime gets it."""
    return reader.read(provided(name, folder), options.parse_shapes(ENTRIES[name].get("shape", "")), {})


def example(model: onnx.ModelProto, size: int = 0) -> list[Any]:
    """Return inputs, with this size for any range. A switch is on, which makes a decoder use its cache."""
    tensors = inputs.at(model, dict.fromkeys(inputs.points(model)[0], size))
    return [
        np.ones_like(each) if each.dtype == bool else each
        for each in samples.plain(tensors, True, graphs.table_sizes(model))
    ]


def _from_wheel(requirement: str, file: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", scratch, requirement]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
        with zipfile.ZipFile(next(Path(scratch).iterdir())) as wheel:
            return wheel.read(file)


def _with_weights(name: str) -> onnx.ModelProto:
    """The onnx package has the model zoo's graph, with one value for all weights. Give it random ones."""
    model = onnx.load(Path(onnx.__file__).with_name("backend") / f"test/data/light/light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    graphs.unlist_weights(model)
    shapes = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    for node in [each for each in graph.node if each.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        bound = math.sqrt(3 / math.prod(shape[1:]))
        weights = rng.uniform(-bound, bound, shape) if len(shape) > 1 else rng.uniform(0.2, 0.6, shape)
        graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), node.output[0]))
        graph.node.remove(node)
    return model


def _quantised(model: onnx.ModelProto, form: str) -> bytes:
    """Quantise as ONNX Runtime advises for x86: unsigned activations, and signed weights by channel."""
    from onnxruntime import quantization

    class Examples(quantization.CalibrationDataReader):
        left = iter([inputs.named(model, example(model))])

        def get_next(self) -> Any:
            return next(self.left, None)

    with tempfile.TemporaryDirectory() as scratch:
        given, prepared, result = (Path(scratch, f"{each}.onnx") for each in range(3))
        onnx.save(version_converter.convert_version(model, max(13, graphs.operator_set(model))), given)
        quantization.quant_pre_process(given, prepared, skip_symbolic_shape=True)
        kinds = {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(prepared, result, Examples(), per_channel=True, **kinds)
        return result.read_bytes()
