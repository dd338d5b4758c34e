"""The raw results: a study's record of each method, program and seed, and what each benchmark printed."""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from supersonic.protocol import BadInput
from supersonic.storage.files import check_format, read_json, write_bytes, write_json

FORMAT = 1
RECORDED = Path(__file__).parents[1] / "records"
"""The committed records, which the docs are made from."""


@dataclass(frozen=True)
class Record:
    program: str
    method: str
    seed: int
    stand_in: bool
    digest: str
    """Of the program's content, as its task hashes it."""
    client: str
    """The hash of the client, if the method uses one."""
    budget: Sequence[float | None]
    """Evaluations and seconds. `None` is no limit."""
    metric: str
    baseline_name: str
    baseline: float
    evaluations: int
    seconds: float
    curve: Sequence[tuple[int, float, float]]
    """The evaluation and the second at which the best ratio rose, and what it rose to, as the search measured it."""
    ratio: float
    """Of the exported result, checked and measured afresh."""
    interval: Sequence[float] | None
    check: str
    note: str
    figures: Mapping[str, float]
    provenance: Mapping[str, Any]

    @property
    def cell(self) -> tuple[str, str, int]:
        return self.program, self.method, self.seed


@dataclass(frozen=True)
class Output:
    """The standard output of one benchmark, which is mostly Markdown tables."""

    command: str
    machine: str
    lines: Sequence[str]

    @classmethod
    def read(cls, folder: Path, name: str) -> Self:
        if not (file := folder / f"{name}.json").exists():
            raise BadInput(f"{folder} has no output of the benchmark '{name}': run `python -m AE.outputs {name}`")
        fields = read_json(file, "benchmark's output", FORMAT)
        return cls(fields["command"], fields["machine"], fields["lines"])

    def write(self, folder: Path, name: str) -> None:
        write_json(folder / f"{name}.json", {"format": FORMAT, **asdict(self)}, indent=1)

    def blocks(self) -> list[str]:
        """Return each table, and each line of text, by itself."""
        apart = re.sub(r"\n(?=\|.*\n\| ?---)", "\n\n", "\n".join(self.lines))  # A blank line before each heading.
        return re.findall(r"\|.*(?:\n\|.*)*|.+", apart)

    def rows(self) -> list[Mapping[str, str]]:
        """Return the rows of the first table, each by the headings."""
        table = next(each for each in self.blocks() if each.startswith("|"))
        headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines())
        return [dict(zip(headings, each, strict=True)) for each in rows]


def read(folder: Path, study: str) -> list[Record]:
    """A last line without its end is what a killed run was writing, and is passed over."""
    file, records = folder / f"{study}.jsonl", []
    for number, line in enumerate(file.read_bytes().split(b"\n")[:-1] if file.exists() else (), 1):
        try:
            fields = json.loads(line)
            check_format(file, fields.pop("format"), FORMAT)
            records.append(Record(**fields))
        except BadInput:
            raise
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise BadInput(f"line {number} of {file} is not a record: {error}") from None
    return records


def append(folder: Path, study: str, record: Record) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / f"{study}.jsonl", "a+b") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
        file.write(json.dumps({"format": FORMAT, **asdict(record)}, separators=(",", ":")).encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


def kept(file: Path, measure: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Return a benchmark's figures from a file. They are measured first if it does not exist yet."""
    if not file.exists():
        print(f"measuring {file}", file=sys.stderr)
        write_bytes(file, json.dumps(measure(*arguments, **options)).encode())
    return json.loads(file.read_text())
