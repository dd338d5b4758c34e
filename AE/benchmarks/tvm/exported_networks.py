"""Three networks as others exported them, for the tvm task's benchmark."""

import math
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from supersonic_tasks.tvm.onnx import graphs

NAMES = ("resnet50", "shufflenet", "minilm")
_MINILM = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"


def provided(name: str, folder: Path) -> tuple[Path, str]:
    """Return a network's file, and the `--shape` that it needs."""
    file = folder / f"{name}.onnx"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        model = onnx.load(hf_hub_download(*_MINILM)) if name == "minilm" else _with_weights(name)
        onnx.save(model, file)
    return file, "batch_size=1 sequence_length=128" if name == "minilm" else ""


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
