"""Writes the tables and figures of the manual from the committed records."""

import re
from collections.abc import Sequence
from pathlib import Path

from AE import figures, records, tables
from AE.records import Record
from AE.studies import CASES, STUDIES, TITLES
from supersonic.protocol import BadInput

_PLACE = re.compile(r"(<!-- tables of ([\w-]+) -->\n).*?(<!-- end -->)", re.S)
_STANDARD = {each.name: each for task in CASES.values() for each in STUDIES[task, "standard"]}


def recorded(name: str, folder: Path = records.RECORDED) -> list[Record]:
    """The records of a `standard` study, in the study's own order and not the one in which they ended."""
    study, found = _STANDARD[name], records.read(folder, name)
    for each in (each for each in found if each.method not in study.methods or each.program not in study.programs):
        raise BadInput(f"{folder} has a record of {each.method} on {each.program}, which the standard scale has not")
    return sorted(found, key=lambda r: (study.methods.index(r.method), study.programs.index(r.program), r.seed))


def filled(page: str, folder: Path) -> str:
    """Each place in the page that is marked for a study gets that study's tables."""
    return _PLACE.sub(lambda place: f"{place[1]}{_section(place[2], recorded(place[2], folder))}{place[3]}", page)


def publish(page: Path, folder: Path) -> None:
    page.write_text(filled(page.read_text(), folder))
    for study in TITLES:
        draw(study, recorded(study, folder), page.with_name("figures"))


def draw(study: str, found: Sequence[Record], folder: Path) -> None:
    for label, curves in list(tables.groups(found))[:1] if study in TITLES else ():
        if curves.searches:
            figures.save(figures.draw(f"{TITLES[study]}, {label}", curves), folder / f"{study}.svg")


def _section(name: str, found: Sequence[Record]) -> str:
    if not found:
        return "\nThis study has no records.\n\n"
    study = _STANDARD[name]
    whole = sum(len(study.seeds_of(program, method)) for program in study.programs for method in study.methods)
    facts = [each.provenance for each in found]
    machines = {f"{f['cores']} cores of {f['processor']} (family and model {f['family_and_model']})" for f in facts}
    packages = {" ".join(each) for f in facts for each in f["packages"].items()}
    count = f"{whole} runs" if len(found) == whole else f"**Only {len(found)} of the study's {whole} runs**"
    measured = f"{count}, on {' and '.join(sorted(machines))}"
    measured += f", with {', '.join(sorted(packages))}." if packages else "."
    parts = [measured, *[f"![Best-so-far curves](figures/{name}.svg)"] * (name in TITLES), *tables.of_study(found)]
    return "".join(f"\n{each}\n" for each in parts) + "\n"
