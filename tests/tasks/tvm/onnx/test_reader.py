import os
import shutil
from importlib import metadata

import onnx
import pytest

from supersonic.protocol import BadInput, Program
from supersonic_tasks.tvm.measure.errors import Unusable
from supersonic_tasks.tvm.onnx import reader
from supersonic_tasks.tvm.onnx.options import parse_shapes
from supersonic_tasks.tvm.service import TvmTask


def refusal(task, path):
    with pytest.raises(BadInput) as caught:
        task.open(Program(path.name, str(path)))
    assert "\n" not in str(caught.value)
    assert str(caught.value).startswith(path.name)
    return str(caught.value)


@pytest.mark.parametrize(("share", "cause"), [(0.5, "cut short"), (0, "not a whole ONNX model")])
def test_a_truncated_file(task, network, tmp_path, share, cause):
    content = network.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(content[: int(share * len(content))])
    assert cause in refusal(task, tmp_path / "cut.onnx")


def test_a_file_that_is_too_large_or_too_deeply_nested(task, tmp_path):
    model = onnx.ModelProto()
    graph = model.graph
    for _ in range(100):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch").g
    onnx.save(model, tmp_path / "model.onnx")
    assert "nested too deeply" in refusal(task, tmp_path / "model.onnx")
    os.truncate(tmp_path / "model.onnx", 3 << 30)
    assert "too large" in refusal(task, tmp_path / "model.onnx")


def test_external_weights_that_are_missing_or_short(task, network, tmp_path):
    shutil.copy(network, tmp_path / "alone.onnx")
    assert "weights.bin, which is not beside it" in refusal(task, tmp_path / "alone.onnx")
    (tmp_path / "weights.bin").write_bytes(b"1234")
    assert "external weights that cannot be read" in refusal(task, tmp_path / "alone.onnx")


def test_a_shape_that_is_missing_or_does_not_fit_is_named(network):
    with pytest.raises(
        Unusable, match="dynamic axis 'batch' in its input 'input0': give --shape input0=Nx8x16x16"
    ) as e:
        reader.read(network, {"imput0": [2, 8, 16, 16]}, {})
    assert "no input or axis 'imput0'" in str(e.value)
    with pytest.raises(Unusable, match="of shape Nx8x16x16, which --shape contradicts"):
        reader.read(network, {"input0": [2, 9, 16, 16]}, {})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n1 / 0", "raised ZeroDivisionError at line 2"),
        ("raise SystemExit", "raised SystemExit"),
        ("x = 1", "has no TVMScript module"),
        (
            "from tvm.script import tirx as T\n"
            "@T.prim_func(s_tir=True)\n"
            "def f(a: T.Buffer((4,), 'float32'), n: T.int32):\n"
            "    a[n] = 1\n",
            "parameter 'n' of f that is no tensor of fixed shape",
        ),
    ],
)
def test_scripts_that_cannot_be_tuned(task, tmp_path, text, cause):
    (tmp_path / "script.py").write_text(text)
    assert cause in refusal(task, tmp_path / "script.py")


def test_shapes_are_read():
    assert parse_shapes("my input:0=1x3x8 n=4") == {"my input:0": [1, 3, 8], "n": [4]}
    assert parse_shapes("x=1x0..8 total=past+1") == {"x": [1, "0..8"], "total": ["past+1"]}
    with pytest.raises(BadInput, match=r"the range 128\.\.1 must go upwards"):
        parse_shapes("length=128..1")
    for text in ("x=1..", "x=0..0", "x", "x=0", "x=1x", "x=1,3"):
        with pytest.raises(BadInput, match="--shape"):
            parse_shapes(text)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tolerance": "-1"}, "--tolerance -1: write a number above zero"),
        ({"target": "pentium9"}, "--target pentium9 is no processor"),
        ({"target": "bdver2"}, "--target bdver2 has .*xop.*which this machine lacks"),
        ({"kernels": "stock", "shape": "n=1..4"}, "only fixed shapes"),
    ],
)
def test_options_that_are_refused(settings, cause):
    with pytest.raises(BadInput, match=cause):
        TvmTask(settings)


def test_the_extra_is_named_if_it_is_missing(monkeypatch):
    def absent(package):
        raise metadata.PackageNotFoundError(package)

    monkeypatch.setattr(metadata, "version", absent)
    with pytest.raises(BadInput, match=r"pip install '\.\[tvm\]'"):
        TvmTask()
