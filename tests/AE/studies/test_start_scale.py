import itertools
from types import SimpleNamespace

import pytest

from AE.studies import start_scale
from supersonic import SuperSonicError
from supersonic.protocol import Candidate, Measurement, Program
from supersonic_tasks.tvm.metaschedule.decisions import Plan
from tests.AE.support import record

CRASH = Measurement(outcome="crash", message="SIGSEGV")


def paired(start, search, afresh):
    """The readings are shares of the start's time, or `None` for a crash."""

    def readings(shares):
        return [Measurement(start * each) if each else CRASH for each in shares]

    again = itertools.cycle(readings(afresh))
    connection = SimpleNamespace(measure=lambda program, candidate: next(again))
    evaluator = SimpleNamespace(take_log=lambda: readings(search), connection=connection)
    opened = SimpleNamespace(starts=[Candidate(Plan(start, 0, {}).text())])
    subject, times = SimpleNamespace(opened=opened, program=Program("dense")), range(10, 10 + len(search))
    unpaired = record("dense", "client", [(1, 10, 9 / start)])
    return start_scale.over_the_start(unpaired, evaluator, subject, Candidate("plan"), times)


@pytest.mark.parametrize("start", [0.5, 1.5, 20])
def test_what_the_start_read_on_its_own_makes_no_difference(start):
    found = paired(start, [1.02, None, 0.8, 0.9, 0.5], [0.625, 0.625, 3])
    assert (found.curve, found.ratio) == ([(3, 12, 1.25), (5, 14, 2.0)], 1.6)


def test_a_result_that_cannot_be_timed_is_named():
    with pytest.raises(SuperSonicError, match="dense cannot be timed again: SIGSEGV"):
        paired(1, [0.5], [None])
