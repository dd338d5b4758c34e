"""Doctor: make the checks that precede a command, and some slower ones, without starting a run."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from supersonic.commands import preflight
from supersonic.commands.preflight import Check
from supersonic.deploy.default_client import default_client
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.client import Client
from supersonic.learning.states.base import DEFAULT_BERT
from supersonic.policy_definition.programs import Names, find, listed
from supersonic.protocol import BadInput, Description, SuperSonicError
from supersonic.protocol.connection import TaskSpec, task_spec
from supersonic.storage.store import Store, cache_folder

DEFAULT_TASK = "llvm"
SAMPLES = 3


def doctor(
    task: str | None = None, programs: Names | None = None, *, bert_model: str | None = None, **options: Any
) -> list[Check]:
    """Check this machine for a task (default: llvm), on some programs or else on its training benchmarks.

    The Bert model is checked only if it is named, or already downloaded. Other keywords are the task's options.
    """
    spec = task_spec(task or DEFAULT_TASK, options)
    checks = [preflight.configuration(), *preflight.disks({"here": Path.cwd(), "store": cache_folder()})]
    if checks[0].ok:
        checks.append(_store())
    if all(each.ok for each in checks if "here" not in each.name):
        checks += _task(spec, listed(programs))
    if bert_model or _downloaded(DEFAULT_BERT):
        checks.append(preflight.model(bert_model or DEFAULT_BERT, required=bool(bert_model)))
    return checks


def _store() -> Check:
    try:
        with contextlib.closing(Store()) as store:
            problem = store.damage()
            actual = problem or f"{store.size():,} bytes in {store.folder}"
    except SuperSonicError as error:
        problem = actual = str(error)
    remedy = "Run `supersonic clean`, or move it with SUPERSONIC_CACHE."
    return Check("store", not problem, "a sound evaluation store", actual, remedy)


def _task(spec: TaskSpec, names: Sequence[str]) -> Iterator[Check]:
    try:
        evaluator = Evaluator(spec)
    except SuperSonicError as error:
        yield preflight.toolchain(spec.task, str(error), ok=False)
        return
    with evaluator:
        description = evaluator.description
        yield preflight.toolchain(description.name, description.toolchain)
        yield _client(description)
        programs = find(names, description.suffixes, description.benchmarks)
        programs = programs or [each for each in description.benchmarks if each.split != "test"]
        yield from preflight.agreement(evaluator, programs, SAMPLES if description.exact else 1)


def _client(description: Description) -> Check:
    expected = "a default client that loads"
    if not (default := default_client(description)):
        return Check("client", False, expected, "none", "Search, and promote the run; or give --client.", False)
    origin, folder = default
    remedy = f"Remove {folder}." if origin == "promoted" else "Install the task again."
    try:
        return Check("client", True, expected, f"the {origin} one, {Client.load(folder).combination}", remedy)
    except BadInput as error:
        return Check("client", False, expected, str(error), remedy)


def _downloaded(model: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    return isinstance(try_to_load_from_cache(model, "config.json"), str)
