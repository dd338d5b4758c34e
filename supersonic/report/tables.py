"""Prints the tables that end each command. Each function takes the data that `--json` would have printed."""

import os
import statistics
import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.table import Table

from supersonic.protocol.errors import some
from supersonic.report.wording import KINDS, Json, baseline, combination, figure, lead, ratio, search_findings, who

LEADERBOARD_ROWS = 10


def _print(*parts: Table | str) -> None:
    # Names and compiler messages are text, never markup.
    width = None if sys.stdout.isatty() else 160
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    """Build a table. A heading that starts with `>` marks a right-aligned column of numbers."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(heading.lstrip(">"), justify="right" if heading.startswith(">") else "left", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def result(data: Json) -> None:
    """Print a deploy's result: a row for each program, and then the notes and failures."""
    done = [each for each in data["programs"] if "error" not in each]
    _print(who(data))
    if done:
        names = sorted({name for each in done for name in each.get("figures", ())})
        others = [name for name in names if name.endswith(f" ({data['metric']})")]
        other_ratios = [name for name in names if name.endswith(" ratio")]
        headings = (
            "program",
            f">{baseline(done)} ({data['metric']})",
            *(f">{name}" for name in others),
            f">after ({data['metric']})",
            ">ratio",
            *(f">{name}" for name in other_ratios),
            "check",
            ">evals",
        )
        rows = [
            (
                f"{each['name']} *" if each["seen"] else each["name"],
                figure(each["baseline"]["value"]),
                *(figure(each["figures"][name]) if name in each["figures"] else "" for name in others),
                figure(each["value"]),
                ratio(each["ratio"], each["interval"]),
                *(ratio(each["figures"].get(name), digits=2) for name in other_ratios),
                each["check"],
                str(each["evaluations"]),
            )
            for each in done
        ]
        means = (statistics.geometric_mean(each["figures"].get(name, 1) for each in done) for name in other_ratios)
        gaps = [""] * len(others)
        total = ("geomean", "", *gaps, "", ratio(data["geomean"]), *(ratio(each, digits=2) for each in means), "", "")
        blank = [""] * (len(other_ratios) + 2)
        wholes = [
            (
                f"all of {each['name']}",
                figure(each["baseline"]["value"]),
                *gaps,
                figure(each["value"]),
                ratio(each["ratio"]),
                *blank,
            )
            for each in data.get("totals", ())
        ]
        _print(_table(headings, [*rows, *wholes, total]))
    if any(each["seen"] for each in done):
        _print("* The client was trained or chosen on this program, so its gain says little of unseen ones.")
    names_by_note: dict[str, list[str]] = {}
    for each in done:
        if each["note"]:
            names_by_note.setdefault(each["note"], []).append(each["name"])
    for note, names in names_by_note.items():
        _print(f"{some(names)}: {note}")
    _print(*(f"{name}: {note}" for name, note in data["notes"].items()))
    names_by_reason: dict[str, list[str]] = {}
    for name, reason in data["skipped"].items():
        names_by_reason.setdefault(reason, []).append(name)
    for reason, names in names_by_reason.items():
        _print(f"{some(names)} {'are' if names[1:] else 'is'} skipped: {reason}")
    if data["skipped"] and not data["programs"]:
        _print("Nothing was tuned: every program is skipped.")
    for each in data["programs"]:
        if "error" in each:
            print(f"{each['name']} failed: {each['error']}", file=sys.stderr)


def leaderboard(data: Json) -> None:
    """Print a search's standings, the controls, each component's effect and the winner."""
    standings = data["standings"]
    rows = [
        (
            combination(each["policy"]),
            ratio(each["score"], each["interval"], 4),
            ratio(each["confirmed"], digits=4),
            "tied" if each["tied"] else "",
        )
        for each in standings[:LEADERBOARD_ROWS]
    ]
    if len(standings) > LEADERBOARD_ROWS:
        rows.append((f"and {len(standings) - LEADERBOARD_ROWS} more in search.json", "", "", ""))
    rows += [
        (each["method"], ratio(each["score"], each["interval"], 4), "", f"control; winner over it: {lead(each)}")
        for each in data.get("controls", ())
    ]
    _print(_table(("combination", ">score (95%)", ">all folds", "remark"), rows))
    if data["effects"]:
        effects = [
            (KINDS[each["kind"]], each["name"], ratio(each["effect"], each["interval"], 4), str(each["trials"]))
            for each in data["effects"]
        ]
        _print(_table(("kind", "component", ">effect (95%)", ">trials"), effects))
    failures: dict[str, list[str]] = {}
    for each in data["failures"]:
        failures.setdefault(each["error"], []).append(combination(each["policy"]))
    for error, combinations in failures.items():
        _print(f"{some(combinations)} failed: {error}")
    _print(f"Winner: {combination(data['winner'])}. {data['verdict']}", *search_findings(data))


def tuning(data: Json) -> None:
    _print(
        _table(("hyper-parameter", ">value"), ((name, figure(value)) for name, value in data["settings"].items())),
        f"{combination(data['policy'])}: {data['before']:.4f} before and {data['score']:.4f} after "
        f"{data['trials']} trials, on the validation programs. The client is in {os.path.relpath(data['client'])}",
    )
    if data["errors"]:
        _print(f"{len(data['errors'])} of the trials failed. The first: {data['errors'][0]}")


def status(data: Json) -> None:
    stage = f", at stage {data['stage']}" if data["stage"] and data["state"] != "finished" else ""
    _print(f"{data['task']}: {data['state']}{stage}, after {data['evaluations']} evaluations.")
    if data["progress"] and data["state"] != "finished":
        left = data["seconds_left"]
        rest = "" if left is None else f", with about {timedelta(seconds=round(left))} left"
        _print(f"The stage is {data['progress']['done'] / max(data['progress']['total'], 1):.0%} done{rest}.")
    if leader := data["leader"]:
        _print(f"Leader: {combination(leader['policy'])}, with {leader['score']:.4f} in trial {leader['number']}.")
    if deployed := data["deployed"]:
        _print(f"Deployed on {deployed['programs']} programs, with a geomean of {deployed['geomean']:.3f}.")
    if data["error"]:
        _print(data["error"])
    if data["state"] in ("interrupted", "failed"):
        _print("`supersonic resume` carries it on.")
    if data["trials"]:
        rows = (
            (
                str(each["number"]),
                each["stage"],
                combination(each["policy"]),
                "contaminated" if each["contaminated"] else each["status"],
                ratio(each["score"], digits=4),
                each["error"],
            )
            for each in data["trials"]
        )
        _print(_table((">trial", "stage", "combination", "status", ">score", "error"), rows))


def checks(data: Json) -> None:
    """Print the results of a task's conformance checks."""
    rows = ((each["name"], "ok" if each["ok"] else "BROKEN", each["message"]) for each in data["checks"])
    _print(_table(("check", "result", "cause"), rows))


def findings(data: Json) -> None:
    """Print checks that compare an expected with an actual value, and the remedy for each that failed."""

    def verdict(check: Json) -> str:
        if check["ok"]:
            return "ok"
        return "FAILED" if check["required"] else "warning"

    rows = ((each["name"], verdict(each), each["expected"], each["actual"]) for each in data["checks"])
    _print(_table(("check", "result", "expected", "actual"), rows))
    _print(*(f"{each['name']}: {each['remedy']}" for each in data["checks"] if not each["ok"]))


def audit(data: Json) -> None:
    """Print the calls that the machine failed, by stage and by trial, and which trials they contaminated."""

    def causes(each: Json) -> str:
        return "; ".join(f"{count}: {cause}" for cause, count in each["unjudged"].items()) or "none"

    def verdict(trial: Json) -> str:
        again = "not run again" if trial["replaced_by"] is None else f"run again as trial {trial['replaced_by']}"
        return f"contaminated, {again}" if trial["contaminated"] else ""

    stages = ((name, str(each["evaluations"]), causes(each)) for name, each in data["stages"].items())
    _print(_table(("stage", ">evaluations", "unjudged"), stages))
    rows = [
        (str(t["number"]), combination(t["policy"]), str(t["evaluations"]), causes(t), f"{t['share']:.1%}", verdict(t))
        for t in data["trials"]
        if t["unjudged"] or t["contaminated"]
    ]
    if rows:
        _print(_table((">trial", "combination", ">evaluations", "unjudged", ">share", "verdict"), rows))
    count = sum(each["contaminated"] for each in data["trials"])
    _print(f"{count} of {len(data['trials'])} trials are contaminated, and left out. The limit is {data['limit']:.0%}.")


def promotion(data: Json) -> None:
    _print(f"{'Promoted' if data['promoted'] else 'Not promoted'}: {data['reason']}.")
    if data["promoted"]:
        _print(f"Deploy now uses it, until you remove {data['folder']}")


def cleaning(data: Json) -> None:
    how = "could not be used, and was removed" if data["removed"] else f"now has {data['after'] / 1e6:.1f} MB"
    _print(f"The store in {data['store']} had {data['before'] / 1e6:.1f} MB, and {how}.")
    if data["scratch"]:
        _print(f"{data['scratch']} abandoned scratch folders were removed.")


def listing(data: Json) -> None:
    _print(*(f"{kind}: {' '.join(names)}" for kind, names in data.items()))
