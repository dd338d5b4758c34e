"""Renders a run as one HTML file, with no scripts and no external resources.

People share the report, so it shows neither the command line nor the value of any task option.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2

from supersonic.report import charts, wording
from supersonic.report.charts import Chart, Series
from supersonic.report.wording import Json
from supersonic.storage.journal import Trial
from supersonic.storage.redaction import Redactor

MAX_PROGRAMS = 500
"""A page lists at most this many programs. Its summary figures still cover them all."""
MAX_CURVES = 40
CHECK_MEANINGS = {
    "proved": "a solver showed that it equals the original on every input",
    "tested": "it was run, and did as the baseline does",
    "unchecked": "there was nothing to run it with, so run your own tests on it",
    "baseline": "nothing better was found, so the baseline is kept",
}


def render(
    name: str,
    facts: Mapping[str, str],
    task: str,
    options: Mapping[str, str],
    result: Json | None,
    search: Json | None,
    trials: Sequence[Trial],
    commands: Sequence[Json],
) -> str:
    programs = result["programs"] if result else []
    done = [each for each in programs if "error" not in each]
    tuned = [each for each in trials if each.stage == "tune"]
    check_counts = Counter(each["check"] for each in done)
    context: dict[str, Any] = {
        "redactor": Redactor(options.values()),
        "name": name,
        "task": task,
        "options": [f"--{each}" for each in options],
        "facts": facts,
        "result": result,
        "who": result and wording.who(result),
        "done": done,
        "failed": [each for each in programs if "error" in each],
        "most": MAX_PROGRAMS,
        "baseline": wording.baseline(done),
        "widest": max((math.log(each["ratio"]) for each in done), default=0) or 1,
        "log": math.log,
        "zip": zip,
        "checks": {check: (count, CHECK_MEANINGS[check]) for check, count in check_counts.items()},
        "curves": _curves(done),
        "search": search,
        "findings": search and wording.search_findings(search),
        "lead": wording.lead,
        "kinds": wording.KINDS,
        "searching": _history([each for each in trials if each.stage == "search"]),
        "tuned": tuned,
        "tuning": _history(tuned),
        "commands": commands,
        "size": (charts.WIDTH, charts.HEIGHT),
    }
    try:
        return _template().render(context)
    except jinja2.UndefinedError as error:
        raise LookupError(error.message) from None


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"ratio": wording.ratio, "figure": wording.figure, "combination": wording.combination}
    # Use it on every text that a task wrote.
    environment.filters["redacted"] = jinja2.pass_context(lambda context, text: context["redactor"](text))
    return environment.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))


def _curves(programs: Sequence[Json]) -> Chart | None:
    """Chart the best ratio so far against evaluations, for each program and for their geomean."""
    if not (end := max((each["evaluations"] for each in programs), default=0)):
        return None
    mean_log_gains, series = defaultdict[int, float](float), []
    for number, program in enumerate(programs):
        points = [(0, 1.0), *program["curve"]]
        for (_, before), (at, after) in itertools.pairwise(points):
            mean_log_gains[at] += math.log(after / before) / len(programs)
        if number < MAX_CURVES and len(programs) > 1:
            series.append(Series(program["name"], "line", [*points, (program["evaluations"], points[-1][1])]))
    mean = [(0, 1.0)]
    for at in sorted({*mean_log_gains, end}):
        mean.append((at, mean[-1][1] * math.exp(mean_log_gains[at])))
    return charts.chart("evaluations", "best ratio so far", [*series, Series("geomean", "lead", mean)])


def _history(trials: Sequence[Trial]) -> Chart | None:
    """Chart each trial's validation score, and the best score so far."""
    if not (scores := [(each.number, each.score) for each in trials if each.score]):
        return None
    best = [(number, max(score for _, score in scores[: at + 1])) for at, (number, _) in enumerate(scores)]
    return charts.chart("trial", "validation score", [Series("best", "lead", best), Series("trial", "dots", scores)])
