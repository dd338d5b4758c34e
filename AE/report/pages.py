"""Writes the tables of the manual from the committed records."""

import re
from pathlib import Path

from AE.report import headline
from AE.report.curves import Curves, Estimate
from AE.report.markdown import Table
from AE.storage import machine, records
from AE.storage.records import Output, Record
from AE.studies.catalogue import STANDARD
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
    """Write into each marked place of a page the headline table, some studies' results, or a benchmark's output."""

    def replacement(place: re.Match[str]) -> str:
        opening, kind, name, closing = place.groups()
        if kind == "headline":
            parts: list[object] = [headline.table(headline.recorded(folder))]
        elif kind == "study":
            parts = [_of_studies(name.split(","), folder)]
        else:
            output = Output.read(folder, name)
            parts = [f"`{output.command}`, on {output.machine}:", *output.blocks()]
        return opening + "\n\n".join(map(str, parts)) + f"\n{closing}"

    return _PLACE.sub(replacement, page)


def publish(checkout: Path, folder: Path) -> None:
    for page in (checkout / each for each in PAGES):
        page.write_text(filled(page.read_text(), folder))


def _of_studies(names: list[str], folder: Path) -> Table:
    table = Table("case", "programs", "evaluations", "client (95%)", "client over the others (95%)", "on")
    for name in names:
        study, found = STANDARD[_CASES[name]], recorded(name, folder)
        if len(found) != (whole := len(study.programs) * sum(len(study.seeds_of(each)) for each in study.methods)):
            raise BadInput(f"{folder} has only {len(found)} of the {whole} runs of case {_CASES[name]}")
        curves, machines = Curves(found), sorted({machine.named(each.provenance) for each in found})
        ours = curves.exported("client")
        leads = ", ".join(f"{each} {Estimate.of(ours - curves.exported(each))}" for each in study.methods[1:])
        sizes = len(study.programs), int(study.evaluations)
        table.add(f"{_CASES[name]}, {study.title}", *sizes, Estimate.of(ours), leads, " and ".join(machines))
    return table
