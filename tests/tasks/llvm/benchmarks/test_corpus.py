import re
import shutil
from pathlib import Path

import pytest

import supersonic
from AE.benchmarks import suites
from supersonic.learning.client import Client
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.llvm.benchmarks import whole_programs
from supersonic_tasks.llvm.service import CLIENT, LlvmTask


def test_the_split_is_by_project():
    splits = {(each.project, each.split) for each in sources.benchmarks()}
    assert len(splits) == len(dict(splits)) >= 10
    assert {split for _, split in splits} == {"training", "validation", "test"}


def test_the_shipped_client_is_small_and_saw_no_test_program():
    assert sum(file.stat().st_size for file in CLIENT.iterdir()) < 2_000_000
    seen = set(Client.load(CLIENT).training.values())
    assert seen
    projects = {each.project for each in whole_programs.benchmarks() if each.split != "test"}
    assert {re.sub(r"^(gcc|linked)/[^/]+/", "", each).partition("/")[0] for each in seen} <= projects


@pytest.mark.slow
def test_every_project_opens_and_no_two_benchmarks_are_the_same():
    task, every = LlvmTask(), sources.benchmarks()
    for program in {each.project: each for each in every}.values():
        assert task.open(program).baseline.value > 0
    located = [sources.locate(each, (), ()) for each in every]
    assert len({Path(each.directory, each.file).read_bytes() for each in located}) == len(every)


@pytest.mark.slow
def test_a_run_shrinks_a_project_that_it_never_saw(tmp_path, cold_store):
    policy = supersonic.SuperOptimizer(["Word2vec"], ["func"], ["PPO"], ["init", "append"], folds=2)
    effort = {"survey": 120, "validation": 1, "steps": 300, "evals": 8, "tune_trials": 1, "client": CLIENT}
    training = ["zopfli/cache.c", "zopfli/tree.c", "munk2d/cpHashSet.c", "munk2d/cpPinJoint.c"]
    unseen = ["hoedown/autolink.c", "hoedown/escape.c"]
    result = supersonic.run("llvm", training, test=unseen, out=tmp_path / "run", policy=policy, **effort)
    assert result.geomean > 1.05
    assert not any(each.seen for each in result.programs)
    assert not [each["error"] for each in supersonic.status(tmp_path / "run")["trials"] if each["error"]]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lua", "tinyxml2"])
def test_a_projects_own_tests_pass_with_tuned_objects(name, tmp_path):
    build = suites.Build(name, tmp_path)
    for chosen in (build.random(seed=1), *([build.winning(evals=3)] if len(build.units) == 1 else [])):
        edited, passed = build.test(chosen)
        assert passed
        assert edited > len(build.units) / 2


@pytest.mark.slow
def test_a_deploy_is_the_same_whatever_the_jobs_and_the_store(tmp_path, cold_store):
    def deployed(out, jobs):
        names = ["zopfli/cache.c", "zopfli/hash.c", "zopfli/tree.c"]
        result = supersonic.deploy("llvm", names, out=tmp_path / out, evals=12, seed=5, jobs=jobs, progress=False)
        files = [(tmp_path / out / path).read_bytes() for each in result.programs for path in each.artifacts.values()]
        return [each.to_json() | {"seconds": 0} for each in result.programs], files

    cold, warm = deployed("cold", 2), deployed("warm", 1)
    shutil.rmtree(tmp_path / "cache")
    assert cold == warm == deployed("alone", 1)
    assert supersonic.status(tmp_path / "warm")["stages"]["deploy"]["cached"] == 36
