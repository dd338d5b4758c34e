import pytest

from supersonic.protocol import Candidate
from supersonic_tasks.stoke.engine.binding import Chunk
from supersonic_tasks.stoke.proof import solver
from supersonic_tasks.stoke.search import plan
from supersonic_tasks.stoke.search.plan import Plan
from supersonic_tasks.stoke.x86 import reader
from supersonic_tasks.stoke.x86.lifter import lift

WORDS = {"def_in": "{ %edi %esi }", "live_out": "{ %eax }"}
DIVIDE = "movl %edi, %eax; xorl %edx, %edx; divl %esi"


def graph(kernel, text):
    return lift(reader.read(text, "rewrite"), kernel.interface, "x86-64-v3", "rewrite")


@pytest.mark.parametrize(
    ("reference", "rewrite", "assume", "answer"),
    [
        ("leal -1(%rdi), %eax; andl %edi, %eax", "blsrl %edi, %eax", "", "unsat"),
        ("leal -1(%rdi), %eax; andl %edi, %eax", "blsil %edi, %eax", "", "sat"),
        # Right only if the upper half is zero, and only if it is not.
        ("movl %edi, %eax; shrl $1, %eax", "movq %rdi, %rax; shrq $1, %rax", "", "sat"),
        ("movl $1, %eax", "xorl %eax, %eax; testq %rdi, %rdi; setne %al", "", "sat"),
        # The processor may well set this flag so, but need not.
        ("xorl %eax, %eax", "xorl %eax, %eax; imull $0, %edi, %edi; sets %al", "", "sat"),
        ("tzcntl %edi, %eax", "bsfl %edi, %eax", "", "sat"),
        ("tzcntl %edi, %eax", "bsfl %edi, %eax", "%edi != 0", "unsat"),
        # A rewrite may not add a fault, even in dead code, and owes nothing where the reference has one.
        ("movl %edi, %eax", f"{DIVIDE}; movl %edi, %eax", "", "sat"),
        (f"andl $1, %esi; {DIVIDE}", "movl %edi, %eax", "", "unsat"),
        (f"xorl %eax, %eax; andl $1, %esi; je 1f; {DIVIDE}; 1:", "movl %edi, %eax", "", "sat"),
        ("movl %edi, %eax; imull %esi, %eax", "movl %esi, %eax; mull %edi", "", "unsat"),
        ("movl %edi, %eax; mull %esi; movl %edx, %eax", "movl %edi, %eax; imull %esi; movl %edx, %eax", "", "sat"),
    ],
)
def test_verdicts(load, reference, rewrite, assume, answer):
    kernel = load(reference, "f.s", assume=assume, **WORDS)[2]
    assert solver.solve(kernel.specification.difference(graph(kernel, rewrite)), 60).answer == answer


def test_a_rewrite_that_passes_every_test_is_refuted_and_leaves_its_counterexample(load, monkeypatch):
    kernel = load("imull $77777, %edi, %edi; xorl %eax, %eax; cmpl $0x1234567, %edi; sete %al", "f.s", **WORDS)[2]
    wrong, start = graph(kernel, "xorl %eax, %eax").pruned(), Plan.start(kernel)
    assert kernel.passes(wrong)
    monkeypatch.setattr(kernel.engine, "search", lambda *_: Chunk(start.chain, (wrong,), 0, 0))
    after = plan.advance(kernel, start, "polish", "", 1, 0)
    assert after.best == start.best
    assert [each[0] * 77777 % 2**32 for each in after.counterexamples] == [0x1234567]
    assert not kernel.passes(wrong, after.counterexamples)


def holding(kernel, text):
    start = Plan.start(kernel)
    return Candidate(Plan(start.chain, (graph(kernel, text).pruned(), start.best)).text())


def test_export_refuses_what_the_solver_refutes(load):
    task, program, kernel = load("imull $77777, %edi, %edi; xorl %eax, %eax; cmpl $9, %edi; sete %al", "f.s", **WORDS)
    assert task.export(program, holding(kernel, "xorl %eax, %eax")).measurement.outcome == "wrong-output"


def test_a_candidate_that_traps_is_one_failed_evaluation(load):
    task, program, kernel = load("movl %edi, %eax", "f.s", **WORDS)
    assert task.measure(program, holding(kernel, DIVIDE)).outcome == "crash"
    assert task.measure(program, holding(kernel, "leal 0(%rdi), %eax")).ok


def test_what_the_solver_cannot_decide_is_not_exported(load):
    """The rewrite is wrong only for the two factors of a large number, which no test case or solver finds."""
    product = 3267000013 * 2860486313
    text = f"movl %edi, %eax; movl %esi, %esi; imulq %rsi, %rax; movabsq ${product}, %rdx; cmpq %rdx, %rax"
    task, program, kernel = load(f"{text}; sete %al; movzbl %al, %eax", "f.s", proof_seconds="1", **WORDS)
    exported = task.export(program, holding(kernel, "xorl %eax, %eax"))
    assert not exported.measurement.ok
    assert not exported.artifacts
    assert "--proof-seconds" in exported.measurement.message
