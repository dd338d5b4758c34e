"""The commands that check a machine, a run or a client, and look after what is stored."""

import json
from typing import Any

import click

import supersonic as verbs
from supersonic.cli.flags import CLUSTER, JOBS, JSON, STAGE, count
from supersonic.cli.output import show, show_findings, show_result
from supersonic.cli.task_command import TaskCommand

_RUN = click.argument("run")
_PROGRAMS = click.argument("programs", nargs=-1, metavar="[PROGRAM]...")


@click.command(cls=TaskCommand)
@click.argument("task", required=False)
@_PROGRAMS
@click.option("--bert-model", metavar="NAME", help="Check this model too.")
@JSON
def doctor(as_json: bool, **arguments: Any) -> int:
    """Check that this machine can run a task. Default: llvm."""
    return show_findings(verbs.doctor(**arguments), as_json)


@click.command()
@_RUN
@JSON
def status(run: str, as_json: bool) -> None:
    """Show what a run has done, even while it goes on."""
    show("status", verbs.status(run), as_json)


@click.command()
@_RUN
@JOBS
@CLUSTER
@JSON
def resume(as_json: bool, **arguments: Any) -> int:
    """Carry on with a run that was interrupted, killed or failed."""
    outcome = verbs.resume(**arguments)
    if outcome is None:
        show("status", verbs.status(arguments["run"]), as_json)
    elif hasattr(outcome, "programs"):
        return show_result(outcome, arguments["run"], as_json)
    else:
        show("leaderboard" if hasattr(outcome, "winner") else "tuning", outcome.to_json(), as_json)
    return 0


@click.command()
@_RUN
@JSON
def audit(run: str, as_json: bool) -> int:
    """Count the evaluations of a run that the machine failed."""
    show("audit", found := verbs.audit(run), as_json)
    return int(not found["ok"])


@click.command()
@_RUN
@JSON
def report(run: str, as_json: bool) -> None:
    """Write a run's report, as one HTML file."""
    file = str(verbs.write_report(run))
    click.echo(json.dumps({"report": file}) if as_json else file)


@click.command()
@click.argument("client")
@JSON
def verify(client: str, as_json: bool) -> int:
    """Check a client's hashes, and load it."""
    return show_findings(verbs.verify(client), as_json)


@click.command()
@_RUN
@_PROGRAMS
@count("--evals", "Evaluations for each program. Default: as in the run.")
@STAGE
def promote(as_json: bool, **arguments: Any) -> int:
    """Make a run's client the default, if it beats the present one."""
    show("promotion", (decision := verbs.promote(**arguments)).to_json(), as_json)
    return int(not decision.promoted)


@click.command()
@click.option("--keep", default="0", metavar="SIZE", help="Keep this much of the newest, such as 500MB.")
@JSON
def clean(keep: str, as_json: bool) -> None:
    """Empty the evaluation store."""
    show("cleaning", verbs.clean(keep), as_json)


COMMANDS = (doctor, status, resume, report, audit, verify, promote, clean)
