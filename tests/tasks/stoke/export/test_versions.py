"""A rewrite in C means what its instructions do, and is given wherever the compilers make as good code of it."""

import functools
import random
import subprocess

import numpy as np
import pytest

from supersonic.protocol import Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.engine import cases
from supersonic_tasks.stoke.export import portable_c, versions
from supersonic_tasks.stoke.frontend import callers
from supersonic_tasks.stoke.x86.graph import Builder, Interface, Node, Port
from supersonic_tasks.stoke.x86.instructions import NAMED, TABLE
from supersonic_tasks.stoke.x86.registers import CONDITIONS, reads
from tests.tasks.stoke.samples import FILL, FILL_REWRITE

INTERFACE = Interface(tuple(Port(each, 64) for each in ("rdi", "rsi", "rdx")), (Port("rax", 64),))


def graphs():
    """Each instruction by itself, and each as the source of a condition."""
    rng = random.Random(0)
    for instruction in (each for each in TABLE if each.family not in ("none", "lookup") and not each.undefined):
        immediate = rng.randrange(1, 8) if instruction.immediate else 0
        codes = [code for code in range(len(CONDITIONS)) if set(reads(code)) <= instruction.flags.keys()]
        for code in (None, *rng.sample(codes, min(len(codes), 3))):
            builder = Builder(3)
            flags = builder.add(Node(NAMED["cmpq.ba"], (1, 2))) if instruction.condition else None
            node = builder.add(Node(instruction, tuple(range(instruction.arity)), immediate, flags))
            if code is not None:
                yield builder.graph([builder.add(Node(NAMED["cmovq.bt"], (1, 2), 0, node, code))]).pruned()
            elif instruction.value:
                yield builder.graph([node]).pruned()


def test_the_c_of_every_instruction_gives_what_the_interpreter_does(task):
    text, written = "", []
    for graph in graphs():
        try:
            form = functools.partial(portable_c.computation, graph, INTERFACE)
            text += callers.scalar(INTERFACE, callers.of_rewrite(form), f"f{len(written)}")
        except portable_c.Inexpressible:
            continue
        written.append(graph)
    assert len(written) > 350
    columns = cases.draw(INTERFACE.inputs, cases.constants([]), np.random.default_rng(0), 256)
    listing = task._compilers.of("gcc", text.encode(), "all.c").assembly("-O1")
    outputs = task._loader._native.run(listing, [(f"f{n}", INTERFACE, columns) for n in range(len(written))])
    pairs = zip(written, outputs, strict=True)
    wrong = [graph for graph, each in pairs if (each != task._engine.run(graph, columns)[0]).any()]
    assert [[(node.instruction.name, node.condition) for node in each.nodes[3:]] for each in wrong] == []


def test_a_rewrite_that_c_can_say_is_proved_as_each_compiler_emits_it(load, graph_of):
    task, _, kernel = load("unsigned f(unsigned x) { x &= 255; x |= x >> 1; x |= x >> 2; return x | x >> 4; }")
    rewrite = "movzbl %dil, %edi; lzcntl %edi, %edi; movl $-1, %eax; shrxq %rdi, %rax, %rax"
    version = versions.as_portable(kernel, kernel.rewrite(graph_of(kernel, rewrite)), task._compilers)
    assert set(version.variants) == {"gcc", "clang"}
    assert "__builtin_clz" in version.form(["x"], "v").text()


@pytest.mark.parametrize(
    ("losers", "kind"), [*((("gcc", "clang"), each) for each in versions.LAYOUT_NOISE), (("clang",), "call")]
)
def test_by_default_a_rewrite_that_loses_under_both_compilers_or_in_a_call_is_not_exported(
    load, exported, untimed, losers, kind
):
    task, _, kernel = load(f"unsigned f(unsigned x) {{ {FILL} return x; }}", objective="both")
    untimed.update((each, kind) for each in losers)
    with pytest.raises(Failed, match=f"slower in the timing `{losers[0]} {kind}`"):
        exported(task, kernel, FILL_REWRITE)


@pytest.mark.usefixtures("one_level")
@pytest.mark.parametrize(
    ("loser", "parameter", "x"), [("gcc", "unsigned y", "y"), ("clang", "const unsigned *y", "*y")]
)
def test_the_one_compiler_that_would_lose_keeps_the_functions_own_code(
    task_with, exported, untimed, monkeypatch, tmp_path, loser, parameter, x
):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "f.c").write_text(f"unsigned f({parameter}) {{\n    unsigned x = {x}; {FILL} return x;\n}}\n")
    task = task_with(objective="both")
    untimed.add((loser, "array"))
    kernel = task.kernel(Program("f.c", str(file), file.read_bytes()))
    result, texts = exported(task, kernel, FILL_REWRITE)
    assert (result.check, result.figures["array ratio"]) == ("proved", 4)
    assert f"under {loser} it keeps its own code" in result.measurement.message
    if "patch" in texts:
        subprocess.run(["patch", "-p1"], input=texts["patch"], text=True, check=True)
    else:
        file.write_text(texts["header"])
    for name, command in task._compilers.commands.items():
        code = subprocess.check_output([*command, "-march=x86-64-v3", "-E", file], text=True)
        assert ("supersonic_0" in code) == (name != loser)
