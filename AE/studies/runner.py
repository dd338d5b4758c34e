"""Runs the cells of a study that have no record yet."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from AE import classics
from AE.storage import records
from AE.storage.records import Record
from AE.studies import ablations
from AE.studies.catalogue import ABLATIONS, Study
from AE.studies.cell import Cell, client_hash
from supersonic.environment.evaluator import Evaluator
from supersonic.policy_definition.programs import find
from supersonic.protocol import BadInput, Description, Program
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.provenance import cores

Say = Callable[[str], object]


def run(
    study: Study, out: Path, datapath: Path | None = None, client: Path | None = None, say: Say = print
) -> list[Record]:
    """The records of the study's cells, old and new."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / f".{study.name}.lock").acquire(timeout=0)
    except Timeout:
        raise BadInput(f"another evaluation is writing {study.name} in {out}") from None
    with lock:
        done = {each.cell: each for each in records.read(out, study.name)}
        with Evaluator(TaskSpec(study.task, study.options)) as evaluator:
            programs = list(_programs(study, evaluator.description, datapath, say))
            # Program by program, so that the methods on one meet the machine in the same state.
            cells = {
                (program.name, method, seed): Cell(study, program, method, seed, _client(method, out, client))
                for program in programs
                for seed in range(study.seeds)
                for method in study.methods
                if seed in study.seeds_of(method)
            }
            _require_alike(evaluator, [(cells[key], record) for key, record in done.items() if key in cells], out)
            jobs = 1 if evaluator.description.timed and study.one_at_a_time else cores()
        waiting = [cell for key, cell in cells.items() if key not in done]
        for method in dict.fromkeys(each.method for each in waiting if each.method in ABLATIONS):
            ablations.train(method, study.effort, out / "clients", say)
        for count, record in enumerate(_outcomes(waiting, jobs), len(cells) - len(waiting) + 1):
            records.append(out, study.name, record)
            done[record.cell] = record
            where = f"{study.name} {count}/{len(cells)}: {record.program}{' (stand-in)' * record.stand_in}"
            say(f"{where}, {record.method}, seed {record.seed}: {record.ratio:.3f}")
        return [done[key] for key in cells]


def _programs(study: Study, description: Description, datapath: Path | None, say: Say) -> Iterator[Program]:
    for name in study.programs:
        try:
            classic = classics.resolve(name, description, datapath) if description.metric == "bytes" else None
        except classics.Missing as error:
            if not study.partial:
                raise
            say(f"left out: {error}")
            continue
        yield from [classic] if classic else find([name], description.suffixes, description.benchmarks)


def _client(method: str, out: Path, given: Path | None) -> Path | None:
    return out / "clients" / method if method in ABLATIONS else given


def _require_alike(evaluator: Evaluator, finished: Sequence[tuple[Cell, Record]], out: Path) -> None:
    """Records of different budgets, clients or programs would make one table of different things."""
    clients: dict[str, str] = {}
    for cell, record in finished:
        if cell.method not in clients and cell.method not in ABLATIONS:
            clients[cell.method] = client_hash(cell.own_method(evaluator))
        same = {
            "budget": cell.budget == list(record.budget),
            "client": clients.get(cell.method, record.client) == record.client,
            "program": record.stand_in == classics.is_stand_in(cell.program),
        }
        for what in (what for what, alike in same.items() if not alike):
            raise BadInput(f"{out} has a record of {record.method} on {record.program} with another {what}: use --out")


def _outcomes(cells: Sequence[Cell], jobs: int) -> Iterator[Record]:
    """In processes, since the peers keep their random state in globals."""
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        # None is queued, since a queued cell cannot be cancelled, and would still run after Ctrl-C.
        futures = (pool.submit(each.run) for each in cells)
        running = set(islice(futures, jobs))
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (each.result() for each in done)
            running.update(islice(futures, len(done)))
