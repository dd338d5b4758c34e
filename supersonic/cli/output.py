"""Prints a command's result, as tables or as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import click


def show(kind: str, content: Any, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(content, indent=2))
    else:
        from supersonic.report import tables

        getattr(tables, kind)(content)


def show_result(result: Any, out: str, as_json: bool) -> int:
    show("result", result.to_json(), as_json)
    if not as_json:
        click.echo(f"The artifacts, report.html and result.json are in {out}")
    return int(any(program.error for program in result.programs))


def show_findings(checks: Sequence[Any], as_json: bool) -> int:
    passed = all(each.ok or not each.required for each in checks)
    show("findings", {"ok": passed, "checks": [vars(each) for each in checks]}, as_json)
    return int(not passed)
