"""A rewrite in C means what its instructions do, and is given wherever the compilers make as good code of it."""

import functools
import random
import subprocess

import numpy as np
import pytest

from supersonic.protocol import Program
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke import callers, cases, portable, versions
from supersonic_tasks.stoke.export import Exporter
from supersonic_tasks.stoke.graph import Builder, Interface, Node, Port
from supersonic_tasks.stoke.instructions import NAMED, TABLE
from supersonic_tasks.stoke.native import Timings
from supersonic_tasks.stoke.registers import CONDITIONS, reads
from tests.tasks.stoke.test_projects import FILL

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
            form = functools.partial(portable.computation, graph, INTERFACE)
            text += callers.scalar(INTERFACE, callers.of_rewrite(form), f"f{len(written)}")
        except portable.Inexpressible:
            continue
        written.append(graph)
    assert len(written) > 350
    columns = cases.draw(INTERFACE.inputs, cases.constants([]), np.random.default_rng(0), 256)
    listing = task._compilers.assembly("gcc", text.encode(), "all.c", "", "-O1")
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


@pytest.mark.parametrize("kind", versions.LAYOUT_NOISE)
def test_by_default_a_rewrite_that_loses_in_any_timing_is_not_exported(load, graph_of, monkeypatch, kind):
    task, _, kernel = load(f"unsigned f(unsigned x) {{ {FILL} return x; }}", objective="both")

    def timed(variants, *_):
        ours = (
            variant.function not in [each.function for each in kernel.source.baselines.values()] for variant in variants
        )
        cycles = (
            {name: [(9 if name == kind else 1) if each else 4] * 8 for name in versions.LAYOUT_NOISE} for each in ours
        )
        return [Timings(**each) for each in cycles]

    monkeypatch.setattr(kernel.native, "time", timed)
    with pytest.raises(Failed, match=f"slower in the timing `gcc {kind}`"):
        Exporter(kernel, task._compilers, task.settings).best(
            [graph_of(kernel, "movl %edi, %eax; negl %eax; orl %edi, %eax")]
        )


def lose_under(loser, kind, monkeypatch):
    """Make every rewrite take 1 cycle where a baseline takes 4, but 9 in one timing under one compiler."""

    def timings(lost):
        return Timings(**{each: [9 if lost and each == kind else 1] * 8 for each in versions.LAYOUT_NOISE})

    def timed(exporter, groups):
        theirs = Timings(**{each: [4] * 8 for each in versions.LAYOUT_NOISE})
        return [
            {name: theirs if group is exporter._baselines else timings(name == loser) for name in group}
            for group in groups
        ]

    monkeypatch.setattr(Exporter, "_time", timed)


@pytest.mark.parametrize("loser", ["gcc", "clang"])
@pytest.mark.parametrize(("parameter", "x"), [("unsigned y", "y"), ("const unsigned *y", "*y")])
def test_the_one_compiler_that_would_lose_keeps_the_functions_own_code(
    load, exported, monkeypatch, tmp_path, loser, parameter, x
):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "f.c").write_text(f"unsigned f({parameter}) {{\n    unsigned x = {x}; {FILL} return x;\n}}\n")
    task = load("unsigned g(unsigned x) { return x; }", objective="both")[0]
    lose_under(loser, "array", monkeypatch)
    kernel = task.kernel(Program("f.c", str(file), file.read_bytes()))
    result, texts = exported(task, kernel, "movl %edi, %eax; negl %eax; orl %edi, %eax")
    assert (result.check, result.figures["array ratio"]) == ("proved", 4)
    assert f"under {loser} it keeps its own code" in result.measurement.message
    if "patch" in texts:
        subprocess.run(["patch", "-p1"], input=texts["patch"], text=True, check=True)
    else:
        file.write_text(texts["header"])
    for name, command in task._compilers.commands.items():
        code = subprocess.check_output([*command, "-march=x86-64-v3", "-E", file], text=True)
        assert ("supersonic_0" in code) == (name != loser)


def test_a_slower_call_under_one_compiler_keeps_the_baseline_for_both(load, exported, monkeypatch):
    task, _, kernel = load(f"unsigned f(unsigned x) {{ {FILL} return x; }}", objective="both")
    lose_under("clang", "call", monkeypatch)
    with pytest.raises(Failed, match="slower in the timing `clang call`"):
        exported(task, kernel, "movl %edi, %eax; negl %eax; orl %edi, %eax")
