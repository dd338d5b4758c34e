from concurrent.futures import ThreadPoolExecutor

import pytest

import supersonic
from supersonic.runs.client import Client
from supersonic_tasks.llvm import sources
from supersonic_tasks.llvm.service import CLIENT, LlvmTask


def test_the_split_is_by_project():
    splits = {(each.project, each.split) for each in sources.benchmarks()}
    assert len(splits) == len(dict(splits)) >= 10
    assert {split for _, split in splits} == {"training", "validation", "test"}


def test_the_shipped_client_is_small_and_saw_no_test_program():
    assert sum(file.stat().st_size for file in CLIENT.iterdir()) < 2_000_000
    seen = set(Client.load(CLIENT).training.values())
    assert seen
    assert seen <= {each.name for each in sources.benchmarks() if each.split != "test"}


@pytest.mark.slow
def test_every_benchmark_opens_and_no_two_are_the_same():
    task = LlvmTask()
    with ThreadPoolExecutor(2) as pool:
        digests = [opened.digest for opened in pool.map(task.open, sources.benchmarks())]
    assert len(set(digests)) == len(digests)


@pytest.mark.slow
def test_a_run_shrinks_a_project_that_it_never_saw(tmp_path, cold_store):
    policy = supersonic.SuperOptimizer(["Word2vec"], ["func"], ["PPO", "DQN"], ["init", "append"])
    effort = {"survey": 700, "validation": 2, "steps": 500, "evals": 15, "tune_trials": 2}
    result = supersonic.run(
        "llvm", ["lua", "zopfli", "munk2d"], test="argon2", out=tmp_path / "run", policy=policy, **effort
    )
    assert result.geomean > 1
    assert all(each.ratio >= 1 and not each.seen for each in result.programs)
    assert not [each["error"] for each in supersonic.status(tmp_path / "run")["trials"] if each["error"]]
