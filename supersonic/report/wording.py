"""These formatting functions are shared by the terminal's tables, the HTML report and notebooks."""

import html
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Json = Mapping[str, Any]
KINDS = {"StatList": "state", "ActList": "actions", "RewList": "reward", "AlgList": "algorithm"}
SHOWN_INPUTS, LEAST_IMPORTANCE = 8, 0.005


def combination(names: Json) -> str:
    """Format a combination as the names of its state, action set, reward and algorithm."""
    return " ".join(names.values())


def ratio(value: float | None, interval: Sequence[float] | None = None, digits: int = 3) -> str:
    """Format a ratio, followed by its confidence interval if it has one."""
    if value is None:
        return ""
    return f"{value:.{digits}f}" + (f" ({interval[0]:.{digits}f}-{interval[1]:.{digits}f})" if interval else "")


def figure(value: float) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def baseline(programs: Sequence[Json]) -> str:
    """Return the name of the programs' baseline, or just "baseline" if they do not share one."""
    names = {each["baseline"]["name"] for each in programs}
    return names.pop() if len(names) == 1 else "baseline"


def html_table(caption: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return an HTML table for a notebook to display. The caption, headings and cells are all escaped."""

    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(each)}</{tag}>" for each in cells) + "</tr>"

    lines = line("th", headings) + "".join(line("td", each) for each in rows)
    return f"<table><caption>{html.escape(caption)}</caption>{lines}</table>"


def who(result: Json) -> str:
    """Say which method and client produced a result."""
    client, method = result["client"], f"Method: {result['method']}."
    if not client:
        return method
    origins = {"shipped": "that ships with the task", "promoted": f"that you promoted, in {client['folder']}"}
    where = origins.get(client["origin"], f"in {client['folder']}")
    sentence = f"Client: the one {where} ({combination(client['policy'])})."
    return sentence if result["method"] == "client" else f"{method} {sentence}"


def lead(control: Json) -> str:
    """Format the ratio by which the winner beats a control, with its interval."""
    return ratio(control["lead"], control["lead_interval"], 4)


def search_findings(search: Json) -> list[str]:
    """Return sentences on what a search found besides its winner: what the policy gains alone, and what it looks at."""
    sentences = [search.get("learned")]
    if alone := search.get("no_search"):
        ahead = ratio(alone["client"] / alone["prior"], alone["interval"], 4)
        sentences.append(
            f"With no search the policy gains {alone['client']:.4f} on the validation programs, and `prior` "
            f"{alone['prior']:.4f}. That is {ahead} over `prior`."
        )
        inputs = [f"{name} ({share:.0%})" for name, share in search["importance"].items() if share >= LEAST_IMPORTANCE]
        sentences.append(
            f"The inputs that matter most, with the share of its decisions that change if one is shuffled: "
            f"{', '.join(inputs[:SHOWN_INPUTS])}."
            if inputs
            else "No input changes its decisions: it goes by the actions' names alone."
        )
    return [each for each in (*sentences, search.get("left_out")) if each]
