import numpy as np
import pytest

from AE import outputs
from AE.report import headline, pages
from AE.report.curves import Curves
from AE.storage import records
from AE.storage.records import Output
from supersonic import BadInput
from tests.AE.support import record
from tests.conftest import ROOT


@pytest.mark.parametrize("name", pages.PAGES)
def test_the_manual_has_the_tables_of_the_committed_records(name):
    page = (ROOT / name).read_text()
    assert "<!-- end -->" in page
    assert pages.filled(page, records.RECORDED) == page


def test_every_benchmark_is_in_the_manual():
    page = (ROOT / "docs/results.md").read_text()
    assert [name for name in outputs.COMMANDS if f"<!-- benchmark {name} -->" not in page] == []


def test_the_results_are_short():
    assert len((ROOT / "docs/results.md").read_text().splitlines()) < 450


def test_what_is_missing_is_named(tmp_path):
    records.append(tmp_path, "size", records.read(records.RECORDED, "size")[0])
    with pytest.raises(BadInput, match="only 1 of the 150 runs of case 3"):
        pages.filled("<!-- study size -->\n<!-- end -->", tmp_path)
    with pytest.raises(BadInput, match=r"python -m AE\.outputs linked"):
        pages.filled("<!-- benchmark linked -->\n<!-- end -->", tmp_path)


def test_the_headline_takes_the_best_peer_and_marks_only_what_is_beyond_noise():
    curves = {
        "client": lambda n: [[1, 1.0, 1.2], [9, 2.0, 2.0]],
        "prior": lambda n: [[1, 1.0, 1.2 * 1.1 ** (-1) ** n]],
        "Nevergrad": lambda n: [[1, 1.0, 1.0]],
        "OpenTuner": lambda n: [[1, 1.0, 4.0]],
    }
    runs = [record(f"p{n}", method, curve(n)) for method, curve in curves.items() for n in range(6)]
    (row,) = headline.table([headline.of_study("task", "files", "theirs", Curves(runs))]).texts()
    assert row[:5] + row[6:] == ["task", "6 files", "theirs", "1.200", "2.000", "1.000", "**0.500** (OpenTuner)"]


def test_a_row_of_two_benchmarks_is_of_the_programs_that_both_have():
    searched = Output.read(records.RECORDED, "linked").rows()[:-1]
    plain = {each["program"]: float(each["ratio"]) for each in Output.read(records.RECORDED, "switched-on").rows()}
    row = headline.recorded(records.RECORDED)[0]
    assert sorted(np.exp(row.unsearched)) == pytest.approx(sorted(plain[each["program"]] for each in searched))
