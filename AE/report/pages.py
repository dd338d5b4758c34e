"""Writes the tables and figures of the manual from the committed records."""

import re
from collections.abc import Sequence
from pathlib import Path

from AE.report import figures, headline, summaries
from AE.storage import machine, records
from AE.storage.records import Output, Record
from AE.studies.catalogue import STANDARD, Study
from supersonic.protocol import BadInput

PAGES = ("README.md", "docs/results.md")
_PLACE = re.compile(r"(<!-- (headline|study|benchmark) ?(\S*) -->\n).*?(<!-- end -->)", re.S)
_CASES = {study.name: case for case, study in STANDARD.items()}


def recorded(name: str, folder: Path = records.RECORDED) -> list[Record]:
    """The records of a `standard` study, in the study's own order and not the one in which they ended."""
    study, found = STANDARD[_CASES[name]], records.read(folder, name)
    for each in (each for each in found if each.method not in study.methods or each.program not in study.programs):
        raise BadInput(f"{folder} has a record of {each.method} on {each.program}, which the standard scale has not")
    return sorted(found, key=lambda r: (study.methods.index(r.method), study.programs.index(r.program), r.seed))


def filled(page: str, folder: Path) -> str:
    """Write into each marked place of a page the headline table, a study's tables, or a benchmark's output."""

    def replacement(place: re.Match[str]) -> str:
        opening, kind, name, closing = place.groups()
        if kind == "headline":
            parts = [headline.table(lambda each: recorded(each, folder), lambda each: Output.read(folder, each))]
        else:
            parts = _of_study(name, recorded(name, folder)) if kind == "study" else _of(Output.read(folder, name))
        return opening + "".join(f"\n{each}\n" for each in parts) + f"\n{closing}"

    return _PLACE.sub(replacement, page)


def publish(checkout: Path, folder: Path) -> None:
    for page in (checkout / each for each in PAGES):
        page.write_text(filled(page.read_text(), folder))
    for study in STANDARD.values():
        draw(study, recorded(study.name, folder), checkout / "docs/figures")


def draw(study: Study, found: Sequence[Record], folder: Path) -> None:
    for label, curves in list(summaries.groups(found))[:1] if study.title else ():
        if curves.searches:
            figures.save(figures.draw(f"{study.title}, {label}", curves), folder / f"{study.name}.svg")


def _of(output: Output) -> list[str]:
    return [f"    {output.command}", f"On {output.machine}:", *output.blocks()]


def _of_study(name: str, found: Sequence[Record]) -> list[str]:
    if not found:
        return ["This study has no records."]
    study, facts = STANDARD[_CASES[name]], [each.provenance for each in found]
    whole = len(study.programs) * sum(len(study.seeds_of(method)) for method in study.methods)
    count = f"{whole} runs" if len(found) == whole else f"**Only {len(found)} of the study's {whole} runs**"
    measured = f"{count}, on {' and '.join(sorted(set(map(machine.named, facts))))}"
    if packages := {" ".join(each) for fact in facts for each in fact["packages"].items()}:
        measured += f", with {', '.join(sorted(packages))}"
    command = f"    python -m AE {_CASES[name]} --scale standard"
    return [command, f"{measured}.", f"![Best-so-far curves](figures/{name}.svg)", *map(str, summaries.of_study(found))]
