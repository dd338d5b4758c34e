"""The commands. Each is the Python verb of the same name, and imports it only when it runs."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import supersonic as verbs
from supersonic.cli.task_command import TaskCommand

Decorator = Callable[[Any], Any]


def _all(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _count(flag: str, help: str) -> Decorator:
    return click.option(flag, type=int, metavar="N", help=help)


def _budget(what: str) -> Decorator:
    return click.option("--budget", metavar="T", help=f"Time {what}, such as 90s, 10m or 2h.")


_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
_STAGE = _all(
    click.option("--seed", type=int, default=0, metavar="N", help="Seeds every random choice. Default: 0."),
    _count("--jobs", "Work on this many things at a time. Default: one for each core."),
    _JSON,
)
_INPUT = _all(
    click.argument("task"),
    click.argument("programs", nargs=-1, metavar="[PROGRAM]..."),
    click.option("--out", required=True, metavar="DIR", help="A folder that holds no other run."),
)
_SEARCH = _all(
    _budget("for the whole command"),
    _count("--trials", "Combinations to try. Default: all."),
    click.option("--strategy", metavar="NAME", help="How the next combination is chosen."),
    click.option("--states", metavar="A,B", help="Default: Features,Actionhistory,Word2vec."),
    click.option("--rewards", metavar="A,B", help="Default: relative_measure,func."),
    click.option("--algorithms", metavar="A,B", help="Default: PPO,DQN."),
    click.option("--actions", metavar="A,B", help="The task's action sets. Default: init, its first."),
    click.option("--policy", metavar="FILE.toml", help="The search space as a file. Flags override it."),
    click.option("--weights", metavar="time=1,size=2", help="Those of the weight reward. Default: all 1."),
    click.option("--bert-model", metavar="NAME", help="The name or folder of the Bert state's model."),
    _count("--folds", "Folds to divide the programs into. Default: 3."),
    _count("--survey", "Evaluations that all trials learn from. Default: 4000."),
    _count("--steps", "Training steps of a trial. Default: 4000."),
    _count("--validation", "Programs that score a trial. Default: 8."),
    _count("--evals", "Evaluations that a client gets for a program. Default: 30."),
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="supersonic")
def supersonic() -> None:
    """Find, tune and deploy the reinforcement-learning agent that suits a compiler task.

    TASK is an installed task, such as llvm, or the address of a service. PROGRAM is a file, a folder
    or a benchmark. `supersonic COMMAND TASK --help` shows the task's own options too.
    """


@supersonic.command(cls=TaskCommand)
@_INPUT
@click.option("--test", multiple=True, metavar="PROGRAM", help="What to deploy on. May be repeated.")
@_SEARCH
@_count("--tune-trials", "Hyper-parameter settings to try. Default: 10.")
@_STAGE
def run(as_json: bool, **arguments: Any) -> int:
    """Search, tune and deploy."""
    result = verbs.run(**_with_policy(arguments))
    if not as_json:
        _show("leaderboard", json.loads(Path(arguments["out"], "search.json").read_text()), as_json)
    return _show_result(result, arguments["out"], as_json)


@supersonic.command(cls=TaskCommand)
@_INPUT
@_SEARCH
@_STAGE
def search(as_json: bool, **arguments: Any) -> None:
    """Find the best state, reward and algorithm for a task."""
    _show("leaderboard", verbs.search(**_with_policy(arguments)).to_json(), as_json)


@supersonic.command()
@click.argument("run")
@_count("--trials", "Hyper-parameter settings to try. Default: 10.")
@_budget("for the whole command")
@_STAGE
def tune(as_json: bool, **arguments: Any) -> None:
    """Tune the hyper-parameters of a search's winner."""
    _show("tuning", verbs.tune(**arguments).to_json(), as_json)


@supersonic.command(cls=TaskCommand)
@_INPUT
@click.option("--client", metavar="DIR", help="A saved client. Default: the one that ships with the task.")
@click.option("--method", metavar="NAME", help="In the client's place: random, greedy, genetic, ranked or untrained.")
@click.option("--actions", metavar="NAME", help="The action set for random, greedy or genetic.")
@_count("--evals", "Evaluations for each program. Default: 30, or no limit with --budget.")
@_budget("to search each program")
@_STAGE
def deploy(as_json: bool, **arguments: Any) -> int:
    """Optimise programs with a client."""
    return _show_result(verbs.deploy(**arguments), arguments["out"], as_json)


@supersonic.command()
@click.argument("run")
@_JSON
def status(run: str, as_json: bool) -> None:
    """Show what a run has done, even while it goes on."""
    _show("status", verbs.status(run), as_json)


@supersonic.command("list", cls=TaskCommand)
@click.argument("task", required=False)
@_JSON
def list_(as_json: bool, **arguments: Any) -> None:
    """List tasks and components, or a task's actions and benchmarks."""
    _show("listing", verbs.list(**arguments), as_json)


@supersonic.command(cls=TaskCommand)
@click.argument("task")
@click.option("--socket", metavar="PATH", help="The Unix socket. Default: one in a private folder.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on TCP instead. 0 takes any port.")
@click.option("--host", metavar="NAME", help="With --port. Default: 127.0.0.1. Beyond loopback it needs TLS.")
@click.option("--cert", metavar="FILE", help="The certificate chain for TLS, as PEM.")
@click.option("--key", metavar="FILE", help="Its private key.")
@_JSON
def serve(as_json: bool, **arguments: Any) -> None:
    """Serve a task until interrupted, and print its address.

    Callers need the token in SUPERSONIC_TOKEN. Without that a new one is made, which your own commands find.
    """
    from supersonic.stages.services import serving

    with serving(**arguments) as address:
        click.echo(json.dumps({"address": str(address)}) if as_json else address)
        while True:  # A signal that reaches one of gRPC's threads is handled only when this one wakes.
            time.sleep(0.2)


@supersonic.command("check-task", cls=TaskCommand)
@click.argument("task")
@click.argument("programs", nargs=-1, metavar="[PROGRAM]...")
@_JSON
def check_task(as_json: bool, **arguments: Any) -> int:
    """Say what in a task breaks the contract."""
    checks = verbs.check_task(**arguments)
    passed = all(each.ok for each in checks)
    _show("checks", {"ok": passed, "checks": [vars(each) for each in checks]}, as_json)
    return int(not passed)


def _with_policy(arguments: dict[str, Any]) -> dict[str, Any]:
    """Gather the flags that describe the search space into a `SuperOptimizer`."""
    from supersonic.policy_definition import policy_file

    rest = dict(arguments)
    space = policy_file.read(rest["policy"]) if rest["policy"] else {}
    for flag, name in policy_file.KEYS.items():
        value = rest.pop(flag, None)
        if value is None:
            continue
        if flag == "weights":
            value = _weights(value)
        elif flag not in ("folds", "bert_model"):
            value = [word.strip() for word in value.split(",") if word.strip()]
        space[name] = value
    return rest | {"policy": verbs.SuperOptimizer(**space)}


def _weights(text: str) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in (pair.split("=") for pair in text.split(","))}
    except ValueError:
        raise verbs.BadInput(f"--weights takes pairs such as time=1,size=2, not '{text}'") from None


def _show(kind: str, content: Any, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(content, indent=2))
    else:
        from supersonic.report import tables

        getattr(tables, kind)(content)


def _show_result(result: Any, out: str, as_json: bool) -> int:
    _show("result", result.to_json(), as_json)
    if not as_json:
        click.echo(f"The artifacts and result.json are in {out}")
    return int(any(program.error for program in result.programs))
