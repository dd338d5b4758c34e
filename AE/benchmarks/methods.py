"""A client beside its prior, or the plain methods, on the llvm task's test projects, at equal evaluations.

Each budget is a deploy of its own, since a search spends its last evaluation otherwise than the rest.
Finished rows in OUT are kept, so the command can be run again to carry on.
"""

from pathlib import Path
from typing import Literal

from AE.harness import command
from AE.harness.deploys import deployed
from AE.report import leads
from AE.storage.records import kept
from supersonic.deploy.preparing import PLAIN
from supersonic_tasks.common.corpus import sources

Language = Literal["c", "c++"]


def test_programs(language: Language) -> list[str]:
    names = [each.name for each in sources.benchmarks() if each.split == "test"]
    return [name for name in names if name.endswith(".c") == (language == "c")]


def main(
    out: Path, language: Language = "c", evals: str = "30", methods: str = "client,prior", client: Path | None = None
) -> None:
    def ratios(method: str, budget: int) -> list[float]:
        folder = out / f"{method}-{budget}"
        options = {"method": method, "client": None if method in PLAIN else client, "evals": budget, "progress": False}
        result = kept(folder / "result.json", deployed, "llvm", programs, folder, **options)
        return [each["ratio"] for each in result["programs"]]

    programs = test_programs(language)
    runs = [(method, int(budget)) for budget in evals.split(",") for method in methods.split(",")]
    found = list(zip(*(ratios(*each) for each in runs), strict=True))
    print(leads.table(runs, found, "geomean", [each.partition("/")[0] for each in programs]))


if __name__ == "__main__":
    command.run(main)
