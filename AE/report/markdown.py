"""The table that every study and benchmark prints."""

import statistics
from collections.abc import Iterator, Sequence

from supersonic.report.wording import html_table


class Table:
    """A cell that is a `float` is a ratio, and is shown with so many `digits`. A short row ends in empty cells."""

    def __init__(self, *headings: str, title: str = "", digits: int = 3) -> None:
        self.headings, self.title, self._digits = headings, title, digits
        self.rows: list[Sequence[object]] = []

    def add(self, *cells: object) -> None:
        self.rows.append([*cells, *[""] * (len(self.headings) - len(cells))])

    def add_geomeans(self) -> None:
        """Add a row with the geomean of each column of ratios."""
        columns: Iterator[tuple] = zip(*(row[1:] for row in self.rows), strict=True)
        ratios = ([each for each in column if isinstance(each, float)] for column in columns)
        self.add("geomean", *(statistics.geometric_mean(each) if each else "" for each in ratios))

    def texts(self) -> list[list[str]]:
        return [[f"{x:.{self._digits}f}" if isinstance(x, float) else str(x) for x in row] for row in self.rows]

    def __str__(self) -> str:
        """Markdown, aligned so that it also reads well in a terminal."""
        rows = [[cell.replace("|", "\\|") for cell in row] for row in (self.headings, *self.texts())]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * each for each in widths])
        lines = (f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
        return (f"{self.title}:\n\n" if self.title else "") + "\n".join(lines)

    def _repr_html_(self) -> str:
        return html_table(self.title, self.headings, self.texts())
