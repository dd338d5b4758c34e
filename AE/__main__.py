"""The command: `python -m AE CASE --scale SCALE`."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import click

from AE.studies.catalogue import SCALES, STANDARD, Study, studies
from supersonic.cli.main import execute
from supersonic.protocol import BadInput
from supersonic.protocol.errors import choose

PACKAGES = ("matplotlib", "nevergrad", "opentuner", "xgboost")


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("case", type=click.Choice([*STANDARD, "docs"]))
@click.option("--scale", type=click.Choice(SCALES), default="smoke", show_default=True)
@click.option("--out", type=Path, help="For the records, tables and figures. Default: runs/AE/SCALE.")
@click.option("--datapath", type=Path, help="Your own folder of the classic programs. Default: $SUPERSONIC_DATAPATH.")
@click.option("--programs", help="These in place of the scale's own, with commas between them.")
@click.option("--methods", help="Only these, with commas between them.")
@click.option("--evals", type=click.IntRange(1), help="So many for each run, in place of the scale's budget.")
@click.option("--client", type=Path, help="A client in place of the shipped one.")
def evaluate(
    case: str,
    scale: str,
    out: Path | None,
    datapath: Path | None,
    programs: str,
    methods: str,
    evals: int | None,
    client: Path | None,
) -> None:
    """Run a case study: 1 Halide, 2 TVM, 3 code size, 4 superoptimisation, 5 speed by flags, 6 speed by LLVM's passes.

    Run it again to carry on. `docs` writes the tables of README.md and docs/results.md from the committed records.
    """
    if missing := [each for each in PACKAGES if not find_spec(each)]:
        raise BadInput(f"the evaluation needs {', '.join(missing)}: pip install '.[ae]' in SuperSonic's checkout")
    from AE.report import figures, pages, summaries
    from AE.storage import records
    from AE.studies import runner

    if case == "docs":
        return pages.publish(Path(), out or records.RECORDED)
    out = out or Path("runs/AE", scale)
    for study in _narrowed(case, scale, programs, methods):
        found = runner.run(
            study.cut_to(evals) if evals else study, out, datapath, client, lambda line: click.echo(line, err=True)
        )
        for each in summaries.of_study(found):
            click.echo(f"\n{each}")
        summaries.write_csv(found, out / f"{study.name}.csv")
        for label, curves in list(summaries.groups(found))[:1]:
            if study.title and curves.searches:
                figures.draw(f"{study.title}, {label}", curves).savefig(out / f"{study.name}.svg")
    click.echo(f"\nThe records, the figures and a table of every budget are in {out}.")


def _narrowed(case: str, scale: str, programs: str, methods: str) -> list[Study]:
    found = studies(case, scale)
    if programs:
        found = [replace(each, programs=tuple(programs.split(",")), partial=False) for each in found]
    if methods:
        known = dict.fromkeys(method for each in studies(case, "full") for method in each.methods)
        wanted = list(dict.fromkeys(choose("method", each, known) for each in methods.split(",")))
        extra = [each for each in wanted if not any(each in study.methods for study in found)]
        found[0] = replace(found[0], methods=(*found[0].methods, *extra))
        found = [replace(each, methods=tuple(name for name in wanted if name in each.methods)) for each in found]
    return [each for each in found if each.methods]


if __name__ == "__main__":
    execute(evaluate, "python -m AE")
