"""The search proper: trials of the combinations, more folds for the leaders, the controls, and the winner."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from supersonic.deploy import guided, methods, optimise
from supersonic.deploy.context import threads
from supersonic.deploy.monitor import Monitor
from supersonic.environment.problem import Budget, RealProblem
from supersonic.learning.client import Client
from supersonic.learning.states import EMBEDDINGS
from supersonic.protocol import BadInput, Description, MachineFault, SuperSonicError
from supersonic.search import leaderboard, proposers
from supersonic.search.checkpoints import Checkpoints
from supersonic.search.leaderboard import LEADERS, Leaderboard
from supersonic.search.runner import TrialRunner
from supersonic.search.setup import TrialSetup
from supersonic.search.strategies import STRATEGIES
from supersonic.search.survey import Survey
from supersonic.search.trial import Proposal
from supersonic.search.trial_queue import Stage
from supersonic.storage.files import read_json, write_json
from supersonic.storage.request import Combination

TRIALS_SHARE = 0.75
"""The trials get this share of the time that the survey leaves. The rest is for scoring the leaders again."""
RUNGS = (0.5, 1.0)


def distinct_action_sets(description: Description, names: Sequence[str]) -> dict[str, str]:
    """Map each action set's own name to the user's first spelling of it. `init` is the default set's other name."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(description.action_set(name).name, name.strip().lower())
    return spellings


def find_winner(runner: TrialRunner, deadline: float) -> Leaderboard:
    """Run the search, and save its leaderboard and the winner's client in the run."""
    run, setup = runner.run, runner.setup
    space, effort = setup.request.space, setup.request.effort
    action_sets = distinct_action_sets(runner.context.evaluator.description, space.actions)
    states, blind = distinct_states(runner.context.evaluator.description, setup)
    rewards, alike = _distinct_rewards(space.rewards, setup.survey)
    lists = states, list(action_sets.values()), rewards, space.algorithms
    sizes = [len(each) for each in lists]
    proposer = proposers.Combinations(STRATEGIES[effort.strategy](sizes, effort.seed), lists)
    count = min(effort.trials or math.prod(sizes), math.prod(sizes))
    end = time.time() + (deadline - time.time()) * TRIALS_SHARE
    stage = Stage("search", proposer, count, RUNGS, end, require_result=True, leaders=LEADERS, to_beat=0)
    trials = runner.run_stage(stage)
    leaders = {each.combination: each for each in leaderboard.ranked(trials)[:LEADERS]}
    if not leaders:
        raise SuperSonicError(f"every trial failed. The first: {trials[0].error}")

    rivals = run.journal.remember_once("leaders", list(leaders))
    folds = [fold for fold in range(1, len(setup.survey.folds)) if setup.survey.trainable(fold) and len(rivals) > 1]
    again = [Proposal(Combination(*each), effort.seed + fold, fold) for fold in folds for each in rivals]
    rescores = runner.run_stage(Stage("rescore", proposers.Listed(again), len(again), (1,), deadline))

    clients = {name: client for name, each in leaders.items() if (client := Checkpoints(run).best(each))}
    if len(clients) < len(leaders):
        raise MachineFault(f"a leader's checkpoint in {run.folder} was damaged just now: resume the run")

    def deploy_cost(combination: Combination) -> int:
        return setup.components.state(combination.StatList).cost

    board = leaderboard.judge(trials, rescores, deploy_cost)
    winner = clients[Combination(**board.winner)]
    controls = {"prior": guided.by_prior(winner), "random": methods.Method(methods.random)}
    searched = validate(runner, winner, controls)
    ratios = {name: list(map(optimise.score, searched[name])) for name in controls}
    board = leaderboard.with_controls(board, trials, ratios)
    board = replace(
        board, left_out=f"{blind} {alike}".strip(), **leaderboard.policy_facts(winner, *_first_gains(searched))
    )
    winner.save(run.client)
    write_json(run.folder / leaderboard.FILE, board.to_json())
    return board


def distinct_states(description: Description, setup: TrialSetup) -> tuple[list[str], str]:
    """Return the states that can tell this task's programs or choices apart, and a sentence on any that cannot."""
    states, seen = (
        list(setup.request.space.states),
        [each.opened.observation for each in setup.survey.subjects.values()],
    )
    blind = [] if description.choice_features or any(each.features for each in seen) else ["Features"]
    if not blind or "Features" not in states:
        return states, ""
    if not any(each.text for each in seen):
        blind += EMBEDDINGS
    seeing = [each for each in states if each not in blind]
    walks = any(description.action_set(name).walk for name in setup.request.space.actions)
    cause = f"task '{description.name}' offers no features{' and no text' if blind[1:] else ''}"
    if not seeing or (seeing == ["Actionhistory"] and blind[1:] and not walks):
        raise BadInput(
            f"{cause}, so a policy could not tell programs apart: give its observations or choices some. "
            "With --states Actionhistory it learns only what pays on most programs"
        )
    return seeing, f"Only {', '.join(seeing)} can be searched: {cause}."


def _distinct_rewards(rewards: Sequence[str], survey: Survey) -> tuple[list[str], str]:
    """Return the rewards that can differ on this task, and a sentence on any that cannot."""
    baselines = [each.opened.baseline for each in survey.subjects.values()]
    one_cost = all(list(each.costs.values()) in ([], [each.value]) for each in baselines)
    if one_cost and {"weight", "relative_measure"} <= set(rewards):
        note = "`weight` is not run: the task has one cost, so it would teach what `relative_measure` does."
        return [each for each in rewards if each != "weight"], note
    return list(rewards), ""


def validate(runner: TrialRunner, client: Client, others: Mapping[str, methods.Method]) -> dict[str, list[RealProblem]]:
    """Search the first fold's validation programs as a trial does, with a client and with other methods, by name."""
    context, setup, seed = runner.context, runner.setup, runner.setup.request.effort.seed
    evaluator, budget = context.evaluator, Budget(setup.evals)
    action_set = evaluator.description.action_set(client.combination.ActList)
    subjects, client = (
        [setup.survey.subjects[digest] for digest in setup.validation(0)],
        client.for_actions(action_set, evaluator.description.timed),
    )
    every = {"client": guided.by_client(client, client.policy(setup.components, evaluator.store)), **others}
    monitor = Monitor(runner.run, context, "controls", len(every) * len(subjects) * setup.evals)
    with monitor, threads(context.jobs) as pool:
        futures = {
            name: [
                pool.submit(optimise.explore, evaluator, each, action_set, method, budget, seed, monitor.advance)
                for each in subjects
            ]
            for name, method in every.items()
        }
        return {name: [each.result() for each in own] for name, own in futures.items()}


def describe_tuned(runner: TrialRunner, client: Client) -> None:
    """Make what the run's leaderboard says of its policy true of the tuned one."""
    searched, file = validate(runner, client, {"prior": guided.by_prior(client)}), runner.run.folder / leaderboard.FILE
    stored = read_json(file, "finished search", leaderboard.FORMAT)
    write_json(file, stored | leaderboard.policy_facts(client, *_first_gains(searched)))


def _first_gains(searched: Mapping[str, Sequence[RealProblem]]) -> list[list[float]]:
    return [list(map(optimise.first_gain, searched[name])) for name in ("client", "prior")]
