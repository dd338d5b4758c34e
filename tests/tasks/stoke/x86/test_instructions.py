"""Every entry of the table means the same in the interpreter, to the solver and on the processor."""

import bitwuzla
import numpy as np
import pytest

from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.stoke.engine import cases
from supersonic_tasks.stoke.measure import loops
from supersonic_tasks.stoke.proof.query import Script
from supersonic_tasks.stoke.x86 import reader, registers
from supersonic_tasks.stoke.x86.graph import Builder, Interface, Node, Port, signed
from supersonic_tasks.stoke.x86.instructions import NAMED, TABLE
from supersonic_tasks.stoke.x86.lifter import lift
from supersonic_tasks.stoke.x86.lowering import lower

INPUTS = tuple(Port(each, 64) for each in registers.ARGUMENTS[:5])
REAL = [each for each in TABLE if each.family not in ("none", "lookup")]
CASES, SOLVED = 512, 24


def immediates(instruction, rng):
    width = instruction.width
    bits = 64 if instruction.immediate == "wide" else min(width, 32)
    edges = [1, -1, -(1 << bits - 1), signed(int(rng.integers(2**63)) * 3, bits)]
    counts = [1, width - 1, int(rng.integers(2, width - 1))]
    return {"": [0], "count": counts, "bit": [0, *counts]}.get(instruction.immediate, edges)


def graphs(instruction, rng):
    """The outputs are its result, and one byte for each flag that it defines. Conditions compare two more inputs."""
    conditions = range(len(registers.CONDITIONS)) if instruction.condition == "any" else [0]
    for immediate in immediates(instruction, rng):
        for condition in conditions:
            builder = Builder(len(INPUTS))
            source = builder.add(Node(NAMED["cmpl.ba"], (3, 4))) if instruction.condition else None
            node = builder.add(Node(instruction, tuple(range(instruction.arity)), immediate, source, condition))
            packed = builder.add(Node(NAMED["movl.id"]))
            for code in range(0, len(registers.CONDITIONS), 2):
                if len(registers.reads(code)) == 1 and registers.reads(code)[0] in instruction.flags:
                    flagged = builder.add(Node(NAMED["set.t"], (packed,), 0, node, code))
                    packed = builder.add(Node(NAMED["shlq.it"], (flagged,), 8))
            yield builder.graph([node if instruction.value else 0, packed])


def draw(instruction, rng, count):
    """Edge values of the instruction's own width and of the whole register. Dividends are often small."""
    ports = [Port(each.register, instruction.width) for each in INPUTS[:3]] + [Port("rcx", 32), Port("r8", 32)]
    known = cases.constants([])
    columns = np.hstack([cases.draw(each, known, rng, count) for each in (ports, ports, INPUTS)])
    return columns[:, rng.permutation(3 * count)]


def solver_agrees(graph, interface, columns, outputs, faults, defined):
    script = Script(interface)
    terms, fault = script.add("graph", graph)
    parser = bitwuzla.Parser(bitwuzla.TermManager(), bitwuzla.Options())
    parser.parse(script.text(), True, False)
    for case in range(SOLVED):
        given = [each.equals(int(value)) for each, value in zip(script.inputs, columns[:, case], strict=False)]
        wrong = ~fault.equals(int(faults[case]))
        for term, value, known in zip(terms, outputs[:, case], defined[:, case], strict=True):
            wrong |= ~((term ^ int(value)) & (0 if faults[case] else int(known))).zero
        assumptions = [parser.parse_term(f"(= {each.smt} #b1)") for each in (*given, wrong)]
        if parser.bitwuzla().check_sat(*assumptions) != bitwuzla.Result.UNSAT:
            return False
    return True


@pytest.mark.parametrize("width", registers.SUFFIX)
def test_interpreter_solver_and_processor_agree(task, width):
    rng, engine = np.random.default_rng(width), task._engine
    interface = Interface(INPUTS, (Port("rax", 64), Port("rdx", 64)))
    text, calls, expected = "", [], []
    for instruction in (each for each in REAL if each.width == width):
        for number, graph in enumerate(graphs(instruction, rng)):
            symbol = f"f{len(calls)}"
            listing = loops.listing(symbol, str(lower(graph, interface)))
            assert instruction.stem in listing or instruction.name == "movq.ad"
            columns = draw(instruction, rng, 4 * CASES)
            outputs, faults = engine.run(graph, columns)
            other_junk = np.vstack([columns[:-1], ~columns[-1]])
            defined = ~(outputs ^ engine.run(graph, other_junk)[0])
            assert (defined == ~np.uint64(0)).mean() > 0.8
            assert faults.any() == bool(instruction.fault)
            if number < 2 or instruction.condition:
                assert solver_agrees(graph, interface, columns, outputs, faults, defined), instruction.name
            read_back = engine.run(lift(reader.read(listing, "f"), interface, "x86-64-v3", "f"), columns)[0]
            assert not ((read_back ^ outputs) & defined)[:, ~faults].any(), listing
            safe = np.flatnonzero(~faults)[:CASES]
            text += listing
            calls.append((symbol, interface, columns[:, safe]))
            expected.append((listing, outputs[:, safe], defined[:, safe]))
    for first in range(0, len(calls), 100):
        results = task._loader._native.run(text, calls[first : first + 100])
        for real, (listing, outputs, defined) in zip(results, expected[first:], strict=False):
            assert not ((real ^ outputs) & defined).any(), listing


@pytest.mark.parametrize("name", [each.name for each in REAL if each.fault and each.pins["d"] == "rax"])
def test_a_modelled_fault_is_a_real_one(task, name):
    rng, interface = np.random.default_rng(0), Interface(INPUTS, (Port("rax", 64), Port("rdx", 64)))
    graph, columns = next(graphs(NAMED[name], rng)), draw(NAMED[name], rng, CASES)
    faults = task._engine.run(graph, columns)[1]
    zero = columns[1] << np.uint64(64 - NAMED[name].width) == 0
    listing = loops.listing("f", str(lower(graph, interface)))
    for case in (np.flatnonzero(faults & zero)[0], np.flatnonzero(faults & ~zero)[0]):
        with pytest.raises(Failed, match="signal 8"):
            task._loader._native.run(listing, [("f", interface, columns[:, [case]])])


def test_random_graphs_survive_register_allocation(task):
    """Fixed registers, shared operands and spoiled flags, in every combination that chance finds."""
    rng, columns = np.random.default_rng(0), cases.draw(INPUTS, [0], np.random.default_rng(1), 64)
    pool = [each for each in REAL if not each.undefined]
    pool += [each for each in pool if each.pins or each.condition] * 3
    for _ in range(1500):
        builder, values, sources = Builder(len(INPUTS)), list(range(len(INPUTS))), []
        for instruction in (pool[each] for each in rng.integers(len(pool), size=5)):
            if sources or not instruction.condition:
                operands = tuple(int(each) for each in rng.choice(values[-5:], instruction.arity))
                source = int(rng.choice(sources)) if instruction.condition else None
                node = builder.add(Node(instruction, operands, immediates(instruction, rng)[-1], source))
                values += [node] * bool(instruction.value)
                sources += [node] * ("cf" in instruction.flags)
        graph = builder.graph([values[-1], int(rng.choice(values))]).pruned()
        interface = Interface(INPUTS, tuple(Port(each, 64) for each in rng.permutation(registers.SCRATCH)[:2]))
        listing = loops.listing("f", str(lower(graph, interface)))
        outputs, faults = task._engine.run(graph, columns)
        again, more = task._engine.run(lift(reader.read(listing, "f"), interface, "x86-64-v3", "f"), columns)
        assert (again == outputs)[:, ~faults].all(), listing
        assert not (more & ~faults).any(), listing
