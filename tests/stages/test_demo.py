import json

import pytest

import supersonic
from supersonic.stages import demo


def test_deploy_without_a_search_uses_the_shipped_client(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shown = supersonic.demo_run("deploy", 1, "case_3", "hoedown/escape.c")
    (program,), said = shown.result.programs, capsys.readouterr().out
    assert shown.result.client["origin"] == "shipped"
    assert shown.speedup > 1
    for figure in program.baseline.value, program.value, f"{shown.speedup:.3f}":
        assert str(figure) in said
        assert str(figure) in shown._repr_html_()


@pytest.mark.slow
def test_each_call_carries_on_from_the_last(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(demo.CASES, "case_3", demo.Case("llvm", "hoedown/stack.c", 3, 2, 40, 1))
    tuned, searched = supersonic.demo_run("config", 1, "case_3"), supersonic.demo_run("policy", 1, "case_3")
    assert (len(tuned.search.standings), tuned.tuning.trials, len(searched.search.standings)) == (1, 1, 2)
    result = json.loads((supersonic.demo_run("deploy", 3, "case_3").folder / "result.json").read_text())
    assert result["client"]["folder"].endswith("case_3/search-2")
    assert result["programs"][0]["evaluations"] == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"mode": "train"}, "Known: policy, config, deploy"),
        ({"case_study": "case_5"}, "unknown case study"),
        ({"iterations": 0}, "at least 1"),
        ({"mode": "policy", "case_study": "case_3", "benchmark": "nothing.c"}, "no such file"),
    ],
)
def test_bad_input_leaves_nothing(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(supersonic.BadInput, match=cause):
        supersonic.demo_run(**arguments)
    assert not list(tmp_path.iterdir())
