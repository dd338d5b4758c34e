import pytest

from AE import outputs
from AE.report import headline, pages
from AE.storage import records
from AE.storage.records import Output
from supersonic import BadInput
from tests.AE.support import record
from tests.conftest import ROOT

LINES = ["A title", "| name | ratio | seconds |", "|---|---|---|", "| a | 2 | 90 |", "| geomean | 1.50 | |"]


@pytest.mark.parametrize("name", pages.PAGES)
def test_the_manual_has_the_tables_of_the_committed_records(name):
    page = (ROOT / name).read_text()
    assert "<!-- headline -->" in page
    assert pages.filled(page, records.RECORDED) == page
    assert "**Only" not in page


def test_every_benchmark_is_in_the_manual():
    page = (ROOT / "docs/results.md").read_text()
    assert [name for name in outputs.COMMANDS if f"<!-- benchmark {name} -->" not in page] == []


def test_what_is_missing_is_named(tmp_path):
    records.append(tmp_path, "llvm-speed", records.read(records.RECORDED, "llvm-speed")[0])
    assert "Only 1 of the study's 24 runs" in pages.filled("<!-- study llvm-speed -->\n<!-- end -->", tmp_path)
    with pytest.raises(BadInput, match=r"python -m AE\.outputs linked"):
        pages.filled("<!-- benchmark linked -->\n<!-- end -->", tmp_path)


def test_the_headline_takes_the_best_peer_and_marks_only_what_is_beyond_noise(monkeypatch):
    monkeypatch.setattr(headline, "ROWS", [headline.Row("task", "study", {"theirs": "ratio"}, "benchmark")])
    curves = {
        "client": lambda n: [[1, 1.0, 1.2], [9, 2.0, 2.0]],
        "prior": lambda n: [[1, 1.0, 1.0], [9, 2.0, 2.0 * 1.1 ** (-1) ** n]],
        "Nevergrad": lambda n: [[1, 1.0, 1.0]],
        "OpenTuner": lambda n: [[1, 1.0, 4.0]],
    }
    runs = [record(f"p{n}", method, curve(n)) for method, curve in curves.items() for n in range(6)]
    table = headline.table(lambda name: runs, lambda name: Output("", "", LINES))
    assert table.endswith("| task | 1.50 over theirs | 1.5 | **1.200** | 1.000 | **0.500** (OpenTuner) |")
