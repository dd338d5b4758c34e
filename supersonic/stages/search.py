"""Search: survey the training programs, try the combinations, and name the winner."""

import math
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from supersonic.environment.evaluator import Evaluator
from supersonic.environment.problem import Budget
from supersonic.policy_definition.policy_define import Combination, SuperOptimizer, arguments, components
from supersonic.policy_definition.programs import Names, listed
from supersonic.protocol import BadInput, SuperSonicError
from supersonic.protocol.errors import choose
from supersonic.report.progress import Progress
from supersonic.runs.client import Client
from supersonic.runs.files import write_json
from supersonic.runs.provenance import provenance
from supersonic.runs.run import Run, Trial, check_free
from supersonic.stages import leaderboard, strategies
from supersonic.stages.groundwork import Groundwork, divide, training_programs
from supersonic.stages.launcher import local_ray
from supersonic.stages.leaderboard import Leaderboard
from supersonic.stages.options import Duration, check_counts, job_count, seconds, task_spec
from supersonic.stages.survey import Surveyor, programs_for
from supersonic.stages.threads import threads
from supersonic.stages.trial import Brief, Order

if TYPE_CHECKING:
    from supersonic.stages.tournament import Tournament

SURVEY_SHARE = 0.4
TRIALS_SHARE = 0.75
"""Of the time that the survey leaves. The rest is for scoring the leaders again."""
RUNGS = (0.5, 1.0)


@dataclass(frozen=True)
class Effort:
    """How large a search is."""

    trials: int | None = None
    strategy: str = strategies.DEFAULT
    survey: int = 4000
    validation: int = 8
    steps: int = 4000
    evals: int = 30
    seed: int = 0

    @classmethod
    def of(cls, strategy: str | None, **counts: int | None) -> "Effort":
        check_counts(**counts)
        given: dict[str, Any] = {name: value for name, value in counts.items() if value is not None}
        return cls(strategy=choose("strategy", strategy or strategies.DEFAULT, strategies.STRATEGIES), **given)


def search(
    task: str,
    programs: Names | None = None,
    *,
    out: str | os.PathLike[str],
    policy: SuperOptimizer | None = None,
    budget: Duration = None,
    trials: int | None = None,
    strategy: str | None = None,
    survey: int | None = None,
    validation: int | None = None,
    steps: int | None = None,
    evals: int | None = None,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Leaderboard:
    """Find the combination that suits the task, and save its client in `out`/client.

    `trials` is how many combinations to try (default: all), `survey` the evaluations that they all learn
    from, `steps` each one's training, `validation` how many programs score it, and `evals` the evaluations
    that each of those gets. With no programs, the policy's `datapath` serves, else the task's benchmarks.
    Other keywords are the task's options.
    """
    deadline = time.time() + seconds(budget)
    check_counts(jobs=jobs)
    effort = Effort.of(
        strategy, trials=trials, survey=survey, validation=validation, steps=steps, evals=evals, seed=seed
    )
    check_free(Path(out))
    with Evaluator(task_spec(task, options)) as evaluator, Progress(progress) as bars:
        plan = Search(evaluator, listed(programs), policy, effort, job_count(jobs), bars)
        with Run.create(Path(out), plan.request("search", budget)).working() as run:
            brief = plan.survey(run, deadline)
            with local_ray(plan.jobs) as scratch:
                from supersonic.stages.tournament import Tournament

                return plan.play(run, Tournament(run, brief, scratch, plan.jobs, bars), brief, deadline)


class Search:
    """Making one checks all the input, and so comes before the run's folder and before Ray."""

    def __init__(
        self,
        evaluator: Evaluator,
        names: Sequence[str],
        policy: SuperOptimizer | None,
        effort: Effort,
        jobs: int,
        bars: Progress,
        held_out: Collection[str] = (),
    ) -> None:
        """`held_out` are the digests of test programs, which are left out if they are among the others."""
        if not isinstance(policy, SuperOptimizer | None):
            raise BadInput(f"policy must be a SuperOptimizer, not {policy!r}")
        self.policy = policy or SuperOptimizer()
        self.effort, self.jobs, self._evaluator, self._bars = effort, jobs, evaluator, bars
        description = evaluator.description
        # `init` and the default set's own name are one set, and the first spelling stands.
        self._action_sets: dict[str, str] = {}
        for name in self.policy.ActionFunctions:
            self._action_sets.setdefault(description.action_set(name).name, name.strip().lower())
        self._names = list(names or listed(self.policy.datapath))
        programs = training_programs(description, self._names)
        wanted = min(programs_for(effort.survey, description.action_set(name)) for name in self._action_sets)
        with threads(jobs) as pool:
            self._subjects, self._folds = divide(
                evaluator, programs, self.policy.folds, wanted, effort.validation, held_out, pool, bars.say
            )
        measured = next(iter(self._subjects.values())).opened.baseline.costs
        if "weight" in self.policy.RewardFunctions and measured and not any(map(self.policy.weights.get, measured)):
            raise BadInput(f"task '{description.name}' measures {', '.join(measured)}, and none of that has a weight")

    def request(self, command: str, budget: Duration, **more: Any) -> dict[str, Any]:
        return {
            "command": command,
            "task": asdict(self._evaluator.connection.spec),
            "programs": self._names,
            "policy": arguments(self.policy),
            "effort": asdict(self.effort),
            "budget": budget,
            **more,
            "provenance": provenance(self._evaluator.description),
        }

    def survey(self, run: Run, deadline: float) -> Brief:
        evaluator, effort = self._evaluator, self.effort
        advance = self._bars.bar("survey", effort.survey * len(self._action_sets))
        training = [self._subjects[digest] for digest in self._folds[0].training]
        each_set = (deadline - time.time()) * SURVEY_SHARE / len(self._action_sets)

        def evaluated() -> None:
            advance(1)
            run.count(evaluator.take_counts())

        experience = {}
        with run.stage("survey"), threads(self.jobs) as pool:
            for name in self._action_sets:
                surveyor = Surveyor(evaluator, evaluator.description.action_set(name), pool, effort.seed, evaluated)
                experience[name] = surveyor.survey(training, Budget(effort.survey, time.time() + each_set))
        groundwork = Groundwork(self._subjects, self._folds, experience)
        groundwork.save(run.folder)
        return Brief.of(run, evaluator, groundwork, components(self.policy))

    def play(self, run: Run, tournament: "Tournament", brief: Brief, deadline: float) -> Leaderboard:
        from supersonic.stages.tournament import ListSearcher, StrategySearcher

        policy, seed = self.policy, self.effort.seed
        lists = (policy.StateFunctions, list(self._action_sets.values()), policy.RewardFunctions, policy.RLAlgorithms)
        sizes = [len(each) for each in lists]
        clients: dict[Combination, tuple[Trial, Client]] = {}

        def order(config: Any) -> Order:
            return Order(Combination(*(names[at] for names, at in zip(lists, config["choice"], strict=True))), seed)

        def keep(trial: Trial, client: Client) -> None:
            if all((trial.score or 0) > (other.score or 0) for other, _ in clients.values()):
                brief.save_client(run, trial, client)  # So that an interrupted search leaves its leader.
            clients[client.combination] = trial, client

        trials = tournament.play(
            "search",
            StrategySearcher(strategies.STRATEGIES[self.effort.strategy](sizes, seed)),
            order,
            min(self.effort.trials or math.prod(sizes), math.prod(sizes)),
            RUNGS,
            time.time() + (deadline - time.time()) * TRIALS_SHARE,
            keep,
        )
        leaders = leaderboard.ranked(trials)[: leaderboard.LEADERS]
        if not leaders:
            raise SuperSonicError(f"every trial failed. The first: {trials[0].error}")

        further = [fold for fold in range(1, len(self._folds)) if brief.groundwork.trainable(fold)]
        again = [{"policy": tuple(each.policy.values()), "fold": fold} for fold in further for each in leaders]
        rescores = []
        if len(leaders) > 1 and again:

            def reorder(config: Any) -> Order:
                return Order(Combination(*config["policy"]), seed + config["fold"], config["fold"])

            rescores = tournament.play("rescore", ListSearcher(again), reorder, len(again), (1.0,), deadline)

        def cost(combination: Combination) -> int:
            searches = clients[combination][1].policy.lookahead is not None
            return brief.components.state(combination.StatList).cost + searches

        board = leaderboard.judge(trials, rescores, cost)
        brief.save_client(run, *clients[Combination(**board.winner)])
        write_json(run.folder / leaderboard.FILE, board.to_json())
        return board
