import pytest

from AE.report.markdown import Table
from AE.storage import records
from supersonic import BadInput
from tests.AE.support import record


def test_half_a_record_is_dropped_and_a_damaged_or_newer_one_is_named(tmp_path):
    first, second, file = record("a", "client", []), record("b", "client", []), tmp_path / "size.jsonl"
    records.append(tmp_path, "size", first)
    whole = file.read_text()
    file.write_text(whole + whole[:30])
    assert records.read(tmp_path, "size") == [first]
    records.append(tmp_path, "size", second)
    assert records.read(tmp_path, "size") == [first, second]
    for text, cause in ("{}\n", "line 2 of"), (whole.replace('"format":1', '"format":2'), "upgrade"):
        file.write_text(whole + text)
        with pytest.raises(BadInput, match=cause):
            records.read(tmp_path, "size")


def test_tables_that_follow_each_other_stay_apart():
    table = Table("name", "ratio", "seconds", digits=2)
    table.add("a", 2.0, 90)
    table.add("b", 8.0, 30)
    table.add_geomeans()
    output = records.Output("", "", ["A title", *str(table).splitlines(), "| other |", "|---|", "| b |"])
    assert [len(each.splitlines()) for each in output.blocks()] == [1, 5, 3]
    assert output.rows()[-1] == {"name": "geomean", "ratio": "4.00", "seconds": ""}


def test_a_benchmark_measures_again_only_what_it_did_not_finish(tmp_path):
    file = tmp_path / "new/row.json"
    with pytest.raises(ZeroDivisionError):
        records.kept(file, divmod, 7, 0)
    assert records.kept(file, divmod, 7, 2) == records.kept(file, divmod, 7, 0) == [3, 1]
