import csv
import math
from dataclasses import replace

import numpy as np
import pytest

from AE.report import summaries
from AE.report.curves import Curves, Estimate
from tests.AE.support import record


def test_a_budget_counts_only_what_was_found_within_it_and_a_program_counts_once():
    curves = Curves(
        [
            record("a", "client", [[2, 1.0, 2.0], [6, 3.0, 4.0]]),
            record("a", "client", [[6, 4.0, 16.0]], seed=1),
            record("b", "client", [[1, 0.5, 2.0]]),
        ]
    )
    assert np.exp(curves.at("client", "evaluations", [1, 2, 5, 6])) == pytest.approx(
        np.array([[1, 2], [math.sqrt(2), 2], [math.sqrt(2), 2], [8, 2]])
    )
    found = Estimate.of(curves.at("client", "seconds", [0.4, 3.0, 99]))
    assert found.geomean == pytest.approx([1, 2, 4])
    assert (found.least[2], found.low[2], found.high[2], found.most[2]) == pytest.approx((2, 2, 8, 8))


def test_a_peer_that_wins_is_shown_winning():
    runs = [record(f"p{n}", "client", [[1, 1.0, 1.1], [8, 4.0, 1.5]]) for n in range(6)]
    runs += [record(f"p{n}", "peer", [[3, 0.5, 1.2 + n / 100]]) for n in range(6)]
    runs += [record("unfinished", "client", [[1, 1.0, 9.0]])]
    curves = Curves(runs)
    assert len(curves.programs) == 6
    assert (curves.needed("client", "peer"), curves.needed("peer", "client")) == (8, None)
    assert summaries.defeats(curves)[0].startswith("peer at 3 to 7 evaluations")
    assert "Beyond noise, client is behind peer" in "".join(map(str, summaries.of_study(runs)))


def test_a_peer_that_wins_only_when_measured_afresh_is_shown_winning():
    runs = [record(f"p{n}", "client", [[1, 1.0, 1.5]]) for n in range(6)]
    runs += [record(f"p{n}", "peer", [[1, 1.0, 1.2]]) for n in range(6)]
    assert summaries.defeats(Curves(runs)) == []
    runs[:6] = [replace(each, ratio=1.0) for each in runs[:6]]
    assert summaries.defeats(Curves(runs)) == ["peer in the exported results (by 1.200)"]


def test_stand_ins_are_apart_and_labelled_in_every_table(tmp_path):
    runs = [record("real", "client", [[1, 1.0, 1.1]]), record("queens", "client", [[1, 1.0, 3.0]], stand_in=True)]
    for table in summaries.of_study(runs):
        assert ("stand-in" in table.title) == ("3.000" in str(table)) != ("1.100" in str(table))
    summaries.write_csv(runs, tmp_path / "all.csv")
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert {row["programs"] for row in rows if row["geomean"] == "3"} == {"1 stand-in"}
