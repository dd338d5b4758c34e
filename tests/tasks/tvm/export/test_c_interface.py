"""An exported library works from C with no Python, and fails with a cause where it cannot work."""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tvm

from supersonic_tasks.common.machine.processor import Processor
from supersonic_tasks.tvm.export import artifacts, libraries
from supersonic_tasks.tvm.export.recipe import Recipe
from supersonic_tasks.tvm.lowering import modules
from tests.tasks.tvm.libraries import export, model_of, reference

INPUTS = {"x": np.zeros((3, 16), "f"), "i": np.zeros(2, np.int64)}
CALLS = ["Gather(p, i)", "top, places = TopK(p, k)", "NonZero(p)", "values, first = Unique(p)", "Compress(p, kept)"]
FROM_PYTHON = """
import sys
sys.modules["torch"] = None  # TVM would import it, which takes long.
import tvm_ffi
try:
    tvm_ffi.load_module(sys.argv[1])[sys.argv[2]]()
except RuntimeError as error:
    print(error)
"""
OLDER = ["qemu-x86_64", "-cpu", "Nehalem"]
on_an_older_processor = pytest.mark.skipif(
    not (shutil.which(OLDER[0]) and platform.machine() == "x86_64" and "avx2" in Processor.here().features),
    reason="needs qemu-user, and a processor with AVX2",
)


@pytest.fixture(scope="module")
def model():
    return model_of(CALLS, INPUTS, {"k": [3]}, "p = Softmax(x) f = Cast<to=9>(i) kept = Not(f)")


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """It has the library, and the example as its own first comment compiles it."""
    folder = tmp_path_factory.mktemp("exported")
    export(model, folder / "my_net.so")
    for each in artifacts.files(Recipe(1), "my_net.so", list(INPUTS.values())):
        (folder / each.file).write_bytes(each.content)
    (folder / "printed").write_text(follow_comment(folder, "cc -Wall -Wextra -Werror").stdout)
    return folder


def follow_comment(folder, compiler):
    commands = (folder / "example.c").read_text().partition("\n\n")[2].partition("*/")[0]
    script = f"set -e; PATH={Path(sys.executable).parent}:$PATH\n{commands.replace('cc ', f'{compiler} ')}"
    return subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True)


def test_the_example_runs_by_the_commands_in_its_comment(model, folder):
    expected = reference(model)(INPUTS)
    found = re.findall(r"has the shape ([\d ]+)(?:, and begins with (.*))?", (folder / "printed").read_text())
    assert [tuple(map(int, shape.split())) for shape, _ in found] == [each.shape for each in expected]
    assert [float(first) for _, first in found if first] == [each.flat[0] for each in expected if each.dtype == "f"]
    missing = subprocess.run(["./example", "./none.so"], cwd=folder, capture_output=True, text=True)
    assert (missing.returncode, "none.so" in missing.stderr) == (1, True)


@pytest.mark.slow
def test_an_index_out_of_range_is_an_error_in_cpp(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    text = (folder / "example.c").read_text()
    (tmp_path / "example.c").write_text(text.replace("        inputs[at] =", "*(char *)data = 3; inputs[at] ="))
    ended = follow_comment(tmp_path, "c++ -x c++")
    assert (ended.returncode, ended.stderr) == (
        1,
        "./my_net.so: Gather node: the index 3 is out of range for a size of 3\n",
    )


@on_an_older_processor
def test_an_older_processor_is_told_what_it_lacks(folder):
    ended = subprocess.run([*OLDER, "./example", "./my_net.so"], cwd=folder, capture_output=True, text=True)
    lacking = ended.stderr.strip().partition("this machine lacks: ")[2].split(", ")
    assert (ended.returncode, "avx2" in lacking, "sse4.2" in lacking) == (1, True, False)


@pytest.mark.slow
@on_an_older_processor
def test_so_is_python_for_a_scripts_function(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_CORETYPE", raising=False)
    x = tvm.te.placeholder((64,))
    function = tvm.te.create_prim_func([x, tvm.te.compute((64,), lambda at: 2 * x[at])])
    module = tvm.IRModule({"double": function.with_attr("global_symbol", "double")})
    libraries.export(module, modules.host(1), False, str(tmp_path / "double.so"))
    command = [*OLDER, sys.executable, "-c", FROM_PYTHON, tmp_path / "double.so", "double"]
    assert "avx2" in subprocess.check_output(command, text=True)
