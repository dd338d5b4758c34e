"""Whether what a search and its tuning find on validation programs holds on test programs, for closed C++ modules.

The search is of the 48 combinations in space48.toml, on the outcomes that the finished search in RUN has recorded. Each
client is scored with no evaluations but its rollout's.
"""

import contextlib
import shutil
import time
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from unittest import mock

from scipy.stats import spearmanr

import supersonic
from AE.benchmarks.methods import test_programs
from AE.harness import command
from AE.harness.search import search
from AE.report.leads import lead
from AE.report.markdown import Table
from supersonic.deploy import guided, optimise
from supersonic.deploy.context import threads
from supersonic.environment.evaluator import Evaluator
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.policy_definition import policy_file
from supersonic.protocol import Program
from supersonic.search import combinations
from supersonic.search.checkpoints import Checkpoints
from supersonic.search.survey import Survey
from supersonic.storage.provenance import cores
from supersonic.storage.request import SearchRequest, SearchSpace
from supersonic.storage.run import Run
from supersonic_tasks.common.corpus import sources

SPACE = Path(__file__).with_name("space48.toml")
TUNE_TRIALS = 16


def prepare(run: Path, out: Path, seed: int) -> None:
    """Leave in `out` a search of the whole space that has only its survey done."""
    with contextlib.closing(Run(run)) as done:
        request, survey = done.request, Survey.load(run)
    assert isinstance(request, SearchRequest)
    space = SearchSpace.from_json(vars(supersonic.SuperOptimizer(**policy_file.read(SPACE), folds=2)))
    closed = tuple(each for each in survey.folds[0].validation if sources.is_closed(survey.subjects[each].program))
    shutil.rmtree(out, ignore_errors=True)
    Run.create(out, replace(request, space=space, effort=replace(request.effort, evals=0, seed=seed))).close()
    replace(survey, folds=(replace(survey.folds[0], validation=closed),)).save(out)


def main(run: Path, out: Path, seed: int = 0) -> None:
    prepare(run, out, seed)
    began = time.monotonic()
    with mock.patch.object(combinations, "LEADERS", 48):  # So that every trial keeps its client.
        supersonic.resume(out, progress=False)
    seconds, default = time.monotonic() - began, Client.load(out)
    with contextlib.closing(Run(out)) as done:
        task, trials = done.task(), done.journal.trials()
        clients = [client for each in trials if (client := Checkpoints(done).best(each))]
    tuning = supersonic.tune(out, trials=TUNE_TRIALS, seed=seed, progress=False)

    with Evaluator(task, logged=False) as evaluator, threads(cores()) as pool:
        subjects = list(pool.map(evaluator.open, map(Program, test_programs("c++"))))

        def tested(client: Client) -> list[float]:
            method = guided.by_client(client, client.policy(Components(), evaluator.store))
            return list(
                pool.map(lambda each: optimise.first_gain(search(evaluator, each, method, 1).problem), subjects)
            )

        scores = {each.combination: (each.provenance["validation"], geometric_mean(tested(each))) for each in clients}
        before, after = tested(default), tested(Client.load(out))

    table = Table("combinations", "validation", "test")
    for name in (name for kind in policy_file.read(SPACE).values() for name in kind):
        own = zip(*(pair for each, pair in scores.items() if name in each), strict=True)
        table.add(f"all with `{name}`", *map(geometric_mean, own))
    table.add(f"the winner, `{default.combination}`", tuning.before, geometric_mean(before))
    table.add("the winner, tuned", tuning.score, geometric_mean(after))
    correlation = spearmanr(list(scores.values())).statistic
    print(table, end="\n\n")
    print(
        f"The search of {len(scores)} combinations takes {seconds:.0f} s. Their rank correlation is {correlation:.2f}."
    )
    print(f"On the test programs, the tuned winner gets {lead(after, before, 4)} over its default settings.")


if __name__ == "__main__":
    command.run(main)
