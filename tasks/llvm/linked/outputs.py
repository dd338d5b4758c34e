"""The files that a user's own build links, and the builds by which recipes for them are checked and exported."""

import functools
import os
from collections.abc import Iterable
from pathlib import Path

from supersonic.protocol import Artifact
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.common.process.execution import Failed
from supersonic_tasks.llvm.launcher import bundle, recipes
from supersonic_tasks.llvm.launcher.recipes import Recipes, unversioned
from supersonic_tasks.llvm.linked import advice
from supersonic_tasks.llvm.linked.build import Build, Builder, Commands
from supersonic_tasks.llvm.linked.checks import Checks
from supersonic_tasks.llvm.units.compiler import Compiler


class Outputs:
    """Creating one runs the user's build and checks, and raises `BadInput` if those cannot be followed or fail."""

    def __init__(self, root: Path, commands: Commands, compiler: Compiler) -> None:
        self.compiler, self.builder = compiler, Builder(root, commands, compiler.toolchain)
        self.own = self.builder.own_build()
        self.links = {name: self.own.link(name) for name in self.own.files}
        self.checks = Checks(self.builder)
        compilers = {
            f"gcc {self.own.run.printed([link.command[0], '-dumpfullversion', '-dumpversion'], '/').strip()}"
            if link.by_gcc
            else f"clang {toolchain.version(link.command[0], 'clang')[1]}"
            for link in self.links.values()
        }
        self.baseline_name = f"your build with {' and '.join(sorted(compilers))}"

    @functools.cached_property
    def advice(self) -> str:
        return advice.stock_options(self.builder, self.own, next(iter(self.links.values())))

    @property
    def export_seconds(self) -> float:
        """About how long an export's builds and checks take, beside the time that its recipes add."""
        builds = 1 + len(list(advice.missing(self.own, next(iter(self.links.values())))))
        return builds * self.own.seconds + 2 * self.checks.seconds

    def merged(self, parts: Iterable[Recipes]) -> Recipes:
        """Return the one file that holds the recipes of several parts."""
        parts = list(parts)
        units = {name: each for part in parts for name, each in part.units.items()}
        links = {name: each for part in parts for name, each in part.links.items()}
        alike = set(map(unversioned, links))
        others = [each for each in self.own.link_calls() if each not in links and unversioned(each) in alike]
        return Recipes(self.compiler.toolchain.version, units, links, any(each.full_lto for each in parts), others)

    def checked_build(self, chosen: Recipes) -> Build:
        """Run the user's build through `supersonic-cc`, and their checks on it. Raise `Failed` if it is no good."""
        built = Build(self.builder, chosen, final=True)
        if not built.replayed.issuperset(chosen.links):
            raise Failed("invalid", "supersonic-cc did not apply it in a fresh build")
        if any(each.size > self.own.files[name].size for name, each in built.files.items()):
            raise Failed("invalid", "the linked file grows")
        self.checks.require_passed(built)
        return built

    def replaying(self, chosen: Recipes) -> tuple[Artifact, ...]:
        return Artifact("recipes", recipes.FILE, chosen.text().encode()), bundle.artifact()

    def artifacts(self, chosen: Recipes, built: Build | None) -> tuple[Artifact, ...]:
        """Return the recipes, the launcher that replays them, and the files of the build, or else of the user's own."""
        files = (built or self.builder.own_build(final=True)).files
        short = len({os.path.basename(name) for name in files}) == len(files)
        return (
            *self.replaying(chosen),
            *(
                Artifact("binary", f"linked/{os.path.basename(name) if short else name}", each.content)
                for name, each in files.items()
            ),
        )
