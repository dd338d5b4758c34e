"""Whether what a search of the llvm task found on its validation programs holds on the test programs.

Every combination of the finished RUN is trained again from its survey, and deployed on the test programs. So is default
PPO with a state that says nothing of the program, and the run's own client, which may have been tuned.
"""

import contextlib
import json
from pathlib import Path
from statistics import geometric_mean

from scipy.stats import spearmanr

from AE.benchmarks.methods import Language, test_programs
from AE.harness import command
from AE.harness.search import search
from AE.report.leads import lead
from AE.report.markdown import Table
from AE.studies.ablations import none
from supersonic.deploy import methods
from supersonic.deploy.context import Execution, open_context, threads
from supersonic.learning.client import Client
from supersonic.learning.components import Components
from supersonic.protocol import Program
from supersonic.search import leaderboard
from supersonic.search.ray import launcher
from supersonic.search.setup import TrialSetup
from supersonic.search.trial import Proposal, Training
from supersonic.search.worker import Worker
from supersonic.storage.request import Combination, SearchRequest
from supersonic.storage.run import Run

DEFAULT = Combination("Features", "init", "relative_measure", "PPO")


def main(run: Path, language: Language = "c++", evals: int = 4) -> None:
    standings = json.loads((run / leaderboard.FILE).read_text())["standings"]
    scores = {Combination(**each["policy"]): each["score"] for each in standings}
    blind, components = DEFAULT._replace(StatList=none.__name__), Components.of([none])

    with contextlib.closing(Run(run)) as done, open_context(done.task(), Execution(), components) as context:
        assert isinstance(done.request, SearchRequest)
        setup = TrialSetup.load(context, done.request, done.folder)
    with contextlib.closing(Worker(setup)) as worker, launcher.local_ray(1), threads(2) as pool:
        evaluator = worker.evaluator
        subjects = list(pool.map(evaluator.open, map(Program, test_programs(language))))

        def tested(client: Client) -> list[float]:
            actions = evaluator.description.action_set(client.combination.ActList)
            state = components.state(client.combination.StatList)(client.state, evaluator.store)
            method = methods.guided(client, state, actions, components)
            return list(pool.map(lambda s: search(evaluator, s, method, evals, actions=actions).problem.best, subjects))

        ratios = {}
        for combination in dict.fromkeys([*scores, DEFAULT, blind]):
            with contextlib.closing(Training(worker, Proposal(combination, 0))) as training:
                client = training.advance(1, scored=False).client
            assert client
            ratios[combination] = tested(client)
        own = tested(Client.load(run))

    table = Table("combination", "validation", "test", digits=4)
    for combination, each in ratios.items():
        table.add(f"`{combination}`", scores.get(combination) or "", geometric_mean(each))
    print(table)
    print(f"the run's client over default PPO: {lead(own, ratios[DEFAULT], 4)}")
    print(f"Features over none: {lead(ratios[DEFAULT], ratios[blind], 4)}")
    found = spearmanr(list(scores.values()), [geometric_mean(ratios[each]) for each in scores])
    print(f"rank correlation of {len(scores)} combinations: {found.statistic:.2f} (p = {found.pvalue:.2f})")


if __name__ == "__main__":
    command.run(main)
