from types import SimpleNamespace

import pytest

from supersonic.deploy import optimise


def searched(ratios, timed):
    measured = {name: (SimpleNamespace(ratio=ratio), SimpleNamespace(candidate=name)) for name, ratio in ratios.items()}
    evaluator = SimpleNamespace(description=SimpleNamespace(timed=timed))
    return SimpleNamespace(
        measured=measured, evaluator=evaluator, searches=False, evaluations=3, proposals=(), curve=[], failure=""
    )


@pytest.mark.parametrize(
    ("ratios", "timed", "finalists", "gains"),
    [
        ({"start": 0.5, "a": 1.1, "b": 1.2}, True, ["b", "a"], ["b", "a"]),
        ({"start": 0.5, "a": 0.9, "b": 0.7}, True, ["a"], []),
        ({"start": 0.5, "a": 0.9, "b": 0.7}, False, [], []),
        ({"start": 1.0, "a": 0.9, "b": 1.0}, True, [], []),
        ({}, True, [], []),
    ],
)
def test_the_best_of_a_timed_search_is_exported_even_if_it_read_as_a_loss(ratios, timed, finalists, gains):
    problem = searched(ratios, timed)
    assert (optimise.found_by(problem).finalists, optimise.gains(problem)) == (finalists, gains)
