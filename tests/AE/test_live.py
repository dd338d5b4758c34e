import pytest

from AE import live
from AE.studies import runner
from AE.utils.Calculate import CalculateCSRDemo, CalculateHalideDemo
from AE.utils.Calculate_zjq import CalculateTvmDemo
from supersonic import BadInput


@pytest.fixture
def studies(monkeypatch, tmp_path):
    """Those that the calls would have run."""
    asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(live.SCALE, raising=False)
    monkeypatch.setattr(live, "cores", lambda: 2)
    monkeypatch.setattr(runner, "run", lambda study, out: asked.append(study) or [])
    return asked


def test_days_of_budget_are_scaled_and_it_says_so(studies, capsys):
    CalculateCSRDemo(["50", "100", "200", "3600"], "time").ExecCSRMultipleDemo(data_nums=10)
    assert len(studies[0].programs) == 10
    assert 10 < studies[0].seconds < 20
    said = capsys.readouterr().out
    assert "50, 100, 200, 3600 seconds" in said
    assert f"{studies[0].seconds:g} seconds on 10" in said


def test_a_scale_of_one_runs_them_whole(studies, capsys, monkeypatch):
    monkeypatch.setenv(live.SCALE, "1")
    CalculateCSRDemo(["100", "200", "400", "7200"], "cycle").ExecCSRSingleDemo("queens")
    CalculateHalideDemo().ExecHalideMultipleDemo(times=5, data_nums=10)
    CalculateTvmDemo().execTvmDemo(times=[20, 40, 60])
    size, halide, tvm = studies
    assert (size.programs, size.evaluations) == (("queens",), 7200)
    assert (len(halide.programs), halide.timings, tvm.seconds) == (10, 5, 60)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: CalculateCSRDemo(["ten"], "time"), "a number above zero"),
        (lambda: CalculateCSRDemo([1], "cycles"), "Did you mean 'cycle'"),
        (lambda: CalculateHalideDemo().ExecHalideMultipleDemo(data_nums=11), "from 1 to 10"),
        (lambda: CalculateTvmDemo().printTable(), "nothing has been measured"),
    ],
)
def test_bad_calls(call, cause, studies):
    with pytest.raises(BadInput, match=cause):
        call()
