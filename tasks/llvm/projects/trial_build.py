"""A copy of a user's tree in which their commands build through `supersonic-cc`, with recipes that we choose."""

import contextlib
from collections.abc import Mapping
from pathlib import Path

from supersonic_tasks.common.builds import sealed
from supersonic_tasks.common.builds.sealed import Snapshot
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.llvm.launcher import cache, probes, status
from supersonic_tasks.llvm.launcher.recipes import Recipes
from supersonic_tasks.llvm.launcher.variables import AUTO, PROBES, RECIPES, REPLAYED, STRICT


class TrialBuild:
    """If it is `probed`, each unit with a recipe is built so as to record that its code has run."""

    def __init__(self, snapshot: Snapshot, recipes: Recipes | None, probed: bool = False) -> None:
        self.copy = snapshot.copy()
        file, self._log, markers = (self.copy.folder / each for each in ("recipes.json", "replayed", "markers"))
        markers.mkdir()
        self._markers = {
            name: Path(probes.marker_path(str(markers), name)) for name in (recipes.units if recipes else ())
        }
        for marker in self._markers.values():
            marker.touch()
        if recipes:
            file.write_text(recipes.text())
        self.variables = {RECIPES: str(file) if recipes else "", REPLAYED: str(self._log), STRICT: "", AUTO: ""}
        self.variables[PROBES] = str(markers) if probed else ""

    def shell(
        self,
        script: str,
        limits: Limits = sealed.BUILD_LIMITS,
        directory: str | Path = "",
        variables: Mapping[str, str] | None = None,
    ) -> str:
        """Run a command in the copy, and return why it failed, or "" if it passed."""
        writable = []
        with contextlib.suppress(OSError):  # Without its cache the launcher is only slower.
            (folder := Path(cache.cache_folder())).mkdir(parents=True, exist_ok=True)
            writable = [] if folder.resolve().is_relative_to(self.copy.root) else [folder]
        given = {**self.variables, **(variables or {})}
        return self.copy.run(["sh", "-c", script], limits, directory, given, writable).complaint()

    @property
    def replayed(self) -> set[str]:
        """The units and links that have been made by their recipes."""
        return set(status.replayed(str(self._log)))

    @property
    def executed(self) -> set[str]:
        """The units whose code has run, if it is probed."""
        return {name for name, marker in self._markers.items() if not marker.exists()}
