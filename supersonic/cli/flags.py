"""The flags that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def _all(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def count(flag: str, help: str) -> Decorator:
    return click.option(flag, type=int, metavar="N", help=help)


def budget(what: str) -> Decorator:
    return click.option("--budget", metavar="T", help=f"Time {what}, such as 90s, 10m or 2h.")


JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
JOBS = count("--jobs", "Work on this many things at a time. Default: one for each core.")
CLUSTER = click.option("--ray-address", metavar="HOST:PORT", help="Run the trials on this Ray cluster.")
STAGE = _all(
    click.option("--seed", type=int, default=0, metavar="N", help="Seeds every random choice. Default: 0."),
    JOBS,
    JSON,
)
INPUT = _all(
    click.argument("task"),
    click.argument("programs", nargs=-1, metavar="[PROGRAM]..."),
    click.option("--out", required=True, metavar="DIR", help="A folder that holds no other run."),
)
SEARCH = _all(
    budget("for the whole command"),
    count("--trials", "Combinations to try. Default: all."),
    click.option("--strategy", metavar="NAME", help="How the next combination is chosen."),
    click.option("--states", metavar="A,B", help="Default: Features,Actionhistory,Word2vec."),
    click.option("--rewards", metavar="A,B", help="Default: relative_measure,tanh."),
    click.option("--algorithms", metavar="A,B", help="Default: PPO,DQN,Regression."),
    click.option("--actions", metavar="A,B", help="The task's action sets. Default: init, its first."),
    click.option("--policy", metavar="FILE.toml", help="The search space as a file. Flags override it."),
    click.option("--weights", metavar="time=1,size=2", help="Those of the weight reward. Default: all 1."),
    click.option("--bert-model", metavar="NAME", help="The name or folder of the Bert state's model."),
    count("--folds", "Folds to divide the programs into. Default: 3."),
    count("--survey", "Evaluations that all trials learn from. Default: 4000."),
    click.option("--client", metavar="DIR", help="Go on from the start that this client has learned."),
    count("--training", "Programs that the survey covers. Default: at least one for every 60 evaluations."),
    count("--steps", "Training steps of a trial. Default: 16000, or 32000 for a walk on a cheap task."),
    count("--validation", "Programs that score a trial. Default: 8, or 48 on a cheap task."),
    count("--evals", "Evaluations that a client gets for a program. Default: 4 to score a trial, and 30 to deploy."),
    CLUSTER,
)
