"""A client beside its prior, its negation or the plain methods, on the test projects for size, at equal evaluations.

Each budget is a deploy of its own, since a search spends its last evaluation otherwise than the rest.
Finished rows in OUT are kept, so the command can be run again to carry on.
"""

from pathlib import Path
from typing import Literal

from AE.harness import command
from AE.harness.deploys import deployed
from AE.harness.search import negated
from AE.report import leads
from AE.storage.records import kept
from supersonic.deploy.preparing import PLAIN
from supersonic.learning.client import Client
from supersonic_tasks import flags
from supersonic_tasks.common.corpus import sources
from supersonic_tasks.llvm.service import CLIENT

Language = Literal["c", "c++"]


def test_programs(language: Language) -> list[str]:
    names = [each.name for each in sources.benchmarks() if each.split == "test"]
    return [name for name in names if name.endswith(".c") == (language == "c")]


def main(
    out: Path,
    task: Literal["llvm", "flags"] = "llvm",
    language: Language = "c",
    evals: str = "30",
    methods: str = "client,prior",
    client: Path | None = None,
) -> None:
    def ratios(method: str, budget: int) -> list[float]:
        folder = out / f"{method}-{budget}"
        own = {"negated": out / "negated"}.get(method, None if method in PLAIN else client)
        options = {"method": method.replace("negated", "client"), "client": own, "evals": budget, "progress": False}
        result = kept(folder / "result.json", deployed, task, programs, folder, objective="size", **options)
        return [each["ratio"] for each in result["programs"]]

    programs = test_programs(language)
    if "negated" in methods:
        shipped = CLIENT if task == "llvm" else Path(flags.__file__).with_name("size-client")
        negated(Client.load(client or shipped)).save(out / "negated")
    runs = [(method, int(budget)) for budget in evals.split(",") for method in methods.split(",")]
    runs = [(method, budget) for method, budget in runs if method != "negated" or not budget]
    found = list(zip(*(ratios(*each) for each in runs), strict=True))
    print(leads.table(runs, found, "geomean", [each.partition("/")[0] for each in programs]))


if __name__ == "__main__":
    command.run(main)
