import itertools
import math
from dataclasses import replace

import pytest

import supersonic
from supersonic.protocol import Artifact, Measurement, access, server
from tests.locks import Locks

TOKEN = "a-token-of-enough-letters"


def broken(checks):
    return {each.name.rpartition(": ")[2]: each.message for each in checks if not each.ok}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "program", "options"),
    [
        ("llvm", "zopfli/cache.c", {}),
        ("llvm", "lzma-sdk/heapsort", {"objective": "speed"}),
        ("stoke", "mix", {}),
        ("halide", "generated-35", {"baseline_seconds": 2, "threads": 1}),
        ("tvm", "generated-15", {"threads": 1}),
        ("flags", "lz4/block", {}),
        ("flags", "zopfli/cache.c", {"objective": "size"}),
    ],
)
def test_the_built_in_tasks_pass(task, program, options):
    assert not broken(supersonic.check_task(task, program, **options))


def test_a_sound_task_passes_every_check(tmp_path):
    (tmp_path / "one.lock").write_text("red lock 1 dry")
    (tmp_path / "chain.lock").write_text("red lock 1 dry\nblue lock 2 dry")
    checks = supersonic.check_task("locks", tmp_path)
    assert not broken(checks)
    assert {"token", "health", "one.lock: restart", "chain.lock: export"} <= {each.name for each in checks}


COUNT = itertools.count(1)
FAULTS = {
    "mask": (lambda mask: mask[1:], "apply 'keys'", "7 entries for 8 actions"),
    "apply": (lambda candidate: replace(candidate, plan=""), "apply 'keys'", "changes nothing"),
    "choices": (lambda found: [*found, *found], "apply 'sites'", "'turn' at 'red' is listed twice"),
    "choices, too long": (
        lambda found: [replace(c, features=(1, 2)) for c in found],
        "apply 'sites'",
        "has 2 features",
    ),
    "choices, NaN": (lambda found: [replace(c, features=(math.nan,)) for c in found], "apply 'sites'", "not a number"),
    "apply_at": (lambda candidate: replace(candidate, plan=""), "apply 'sites'", "is `apply_at` missing"),
    "measure": (lambda _: Measurement(next(COUNT)), "measure", "measures two ways"),
    "open": (lambda opened: replace(opened, digest=str(next(COUNT))), "open", "two answers"),
    "describe": (lambda description: replace(description, features=()), "open", "has 6 features"),
    "export": (lambda out: replace(out, artifacts=(Artifact("a", "../a", b""),)), "export", "leaves its folder"),
}


@pytest.mark.parametrize("method", FAULTS)
def test_a_fault_is_named(method, tmp_path_factory, monkeypatch):
    spoil, check, cause = FAULTS[method]
    method = method.partition(",")[0]
    task, folder = Locks(), tmp_path_factory.mktemp("s")
    sound = getattr(task, method)
    setattr(task, method, lambda *arguments: spoil(sound(*arguments)))
    (folder / "red.lock").write_text("red lock 1 dry")
    monkeypatch.setenv(access.TOKEN, TOKEN)
    running, address = server.serve(lambda: task, access.Address(str(folder / "s")), TOKEN)
    try:
        assert cause in broken(supersonic.check_task(str(address), folder / "red.lock"))[check]
    finally:
        running.stop(None)
