"""The commands. Each is the Python verb of the same name, and imports it only when it runs."""

import json
import time
from pathlib import Path
from typing import Any

import click

import supersonic as verbs
from supersonic.cli import upkeep
from supersonic.cli.flags import CLUSTER, INPUT, JSON, SEARCH, STAGE, budget, count
from supersonic.cli.output import show, show_result
from supersonic.cli.task_command import TaskCommand


@click.group(commands=upkeep.COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="supersonic")
def supersonic() -> None:
    """Find, tune and deploy the reinforcement-learning agent that suits a compiler task.

    TASK is an installed task, such as llvm, a class as FILE.py:Class, or the address of a service. PROGRAM is a file,
    a folder or a benchmark. `supersonic COMMAND TASK --help` shows the task's own options too.
    """


@supersonic.command(cls=TaskCommand)
@INPUT
@click.option("--test", multiple=True, metavar="PROGRAM", help="What to deploy on. May be repeated.")
@SEARCH
@count("--tune-trials", "Hyper-parameter settings to try. Default: 10.")
@STAGE
def run(as_json: bool, **arguments: Any) -> int:
    """Search, tune and deploy."""
    result = verbs.run(**_with_search_space(arguments))
    if not as_json:
        show("leaderboard", json.loads(Path(arguments["out"], "search.json").read_text()), as_json)
    return show_result(result, arguments["out"], as_json)


@supersonic.command(cls=TaskCommand)
@INPUT
@SEARCH
@STAGE
def search(as_json: bool, **arguments: Any) -> None:
    """Find the best state, reward and algorithm for a task."""
    show("leaderboard", verbs.search(**_with_search_space(arguments)).to_json(), as_json)


@supersonic.command()
@click.argument("run")
@count("--trials", "Hyper-parameter settings to try. Default: 10.")
@budget("for the whole command")
@CLUSTER
@STAGE
def tune(as_json: bool, **arguments: Any) -> None:
    """Tune the hyper-parameters of a search's winner."""
    show("tuning", verbs.tune(**arguments).to_json(), as_json)


@supersonic.command(cls=TaskCommand)
@INPUT
@click.option("--client", metavar="DIR", help="A saved client. Default: a promoted one, else the task's own.")
@click.option(
    "--method", metavar="NAME", help="In the client's place: prior, random, greedy, genetic, ranked or untrained."
)
@click.option("--actions", metavar="NAME", help="The action set for random, greedy or genetic.")
@count("--evals", "Evaluations for each program; 0 is the policy alone. Default: 30, or no limit with --budget.")
@budget("to search each program")
@STAGE
def deploy(as_json: bool, **arguments: Any) -> int:
    """Optimise programs with a client."""
    return show_result(verbs.deploy(**arguments), arguments["out"], as_json)


@supersonic.command()
@click.argument("run")
@click.option("--format", metavar="NAME", help="python, c or onnx. Default: by the file's suffix, .py, .h or .onnx.")
@click.option("--out", required=True, metavar="FILE", help="The file to write.")
@JSON
def export(as_json: bool, **arguments: Any) -> None:
    """Write a client's policy as code, for your own compiler."""
    file = str(verbs.export(**arguments))
    click.echo(json.dumps({"export": file}) if as_json else file)


@supersonic.command("list", cls=TaskCommand)
@click.argument("task", required=False)
@JSON
def list_(as_json: bool, **arguments: Any) -> None:
    """List tasks and components, or a task's actions and benchmarks."""
    show("listing", verbs.list(**arguments), as_json)


@supersonic.command(cls=TaskCommand)
@click.argument("task")
@click.option("--socket", metavar="PATH", help="The Unix socket. Default: one in a private folder.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="Listen on TCP instead. 0 takes any port.")
@click.option("--host", metavar="NAME", help="With --port. Default: 127.0.0.1. Beyond loopback it needs TLS.")
@click.option("--cert", metavar="FILE", help="The certificate chain for TLS, as PEM.")
@click.option("--key", metavar="FILE", help="Its private key.")
@JSON
def serve(as_json: bool, **arguments: Any) -> None:
    """Serve a task until interrupted, and print its address.

    Callers need the token in SUPERSONIC_TOKEN. Without that a new one is made, which your own commands find.
    """
    from supersonic.commands.serve import serving

    with serving(**arguments) as address:
        click.echo(json.dumps({"address": str(address)}) if as_json else address)
        while True:  # A signal that reaches one of gRPC's threads is handled only when this one wakes.
            time.sleep(0.2)


@supersonic.command()
@click.option("--ray-address", required=True, metavar="HOST:PORT", help="The cluster's head.")
@click.option("--head", is_flag=True, help="Be that head, and listen there.")
@count("--jobs", "Trials at a time on this node. Default: one for each core.")
def node(ray_address: str, head: bool, jobs: int | None) -> None:
    """Be a node of a Ray cluster until interrupted.

    Every node, and every command that uses the cluster, needs the same RAY_AUTH_TOKEN.
    """
    from supersonic.search.ray import launcher
    from supersonic.storage.provenance import cores
    from supersonic.storage.request import check_counts

    check_counts(jobs=jobs)
    with launcher.cluster_node(ray_address, jobs or cores(), head) as running:
        click.echo(f"This is {'the head' if head else 'a node'} of the cluster at {ray_address}")
        while running():
            time.sleep(0.2)
    raise verbs.SuperSonicError("Ray has stopped on this node, as it does when the head is lost")


@supersonic.command("check-task", cls=TaskCommand)
@click.argument("task")
@click.argument("programs", nargs=-1, metavar="[PROGRAM]...")
@JSON
def check_task(as_json: bool, **arguments: Any) -> int:
    """Say what in a task breaks the contract."""
    checks = verbs.check_task(**arguments)
    passed = all(each.ok for each in checks)
    show("checks", {"ok": passed, "checks": [vars(each) for each in checks]}, as_json)
    return int(not passed)


def _with_search_space(arguments: dict[str, Any]) -> dict[str, Any]:
    """Gather the flags that describe the search space into a `SuperOptimizer`."""
    from supersonic.policy_definition import policy_file
    from supersonic.storage.request import SPACE_KEYS

    rest = dict(arguments)
    space = policy_file.read(rest["policy"]) if rest["policy"] else {}
    for flag, name in SPACE_KEYS.items():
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
