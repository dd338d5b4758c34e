"""Progress on standard error: bars on a terminal, and a line for each stage elsewhere."""

import sys
from collections.abc import Callable
from typing import Any, Self


class Progress:
    def __init__(self, shown: bool) -> None:
        self._shown = shown
        self._bars: Any = None

    def __enter__(self) -> Self:
        if self._shown and sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            self._bars = progress.Progress(
                progress.TextColumn("{task.description:<8}", markup=False),
                progress.BarColumn(),
                progress.MofNCompleteColumn(),
                progress.TimeElapsedColumn(),
                console=Console(stderr=True),
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bars:
            self._finish()
            self._bars.stop()

    def bar(self, title: str, total: float) -> Callable[[float, float], None]:
        """Begin a stage, and return the function that shows how much is done, and of what total."""
        if self._bars is None:
            self.say(f"{title}...")
            return lambda done, total: None
        self._finish()
        task = self._bars.add_task(title, total=total)
        return lambda done, total: self._bars.update(task, completed=done, total=total)

    def note(self, text: str) -> None:
        """Say how far the work is, where no bar shows that."""
        if not self._bars:
            self.say(text)

    def say(self, text: str) -> None:
        if self._bars:
            self._bars.console.print(text, markup=False, highlight=False, emoji=False)
        elif self._shown:
            print(f"{text}\n", end="", file=sys.stderr, flush=True)  # In one write, since threads may speak at once.

    def _finish(self) -> None:
        """Fill the last bar. A stage ends short of its total when time runs out."""
        for task in self._bars.tasks[-1:]:
            self._bars.update(task.id, total=task.completed)
