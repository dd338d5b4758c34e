import json

import pytest

import supersonic
from supersonic.commands import demo


def test_deploy_without_a_search_uses_the_shipped_client(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shown = supersonic.demo_run("deploy", 1, "case_3", "hoedown/escape.c")
    (program,), said = shown.result.programs, capsys.readouterr().out
    assert shown.result.client["origin"] == "shipped"
    assert shown.speedup > 1
    assert "note:     no --check was given" in said
    for figure in program.baseline.value, program.value, f"{program.baseline.value - program.value} bytes (":
        assert str(figure) in said
        assert str(figure) in shown._repr_html_()


def test_a_classic_goes_by_its_name_and_checks_itself(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shown = supersonic.demo_run(mode="deploy", iterations=1, case_study="case_3", benchmark="mandel-text")
    (program,) = shown.result.programs
    assert (program.name, program.check) == ("mandel-text.c", "tested")
    assert "mandel-text is a stand-in" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["queens", "queens.c"])
def test_a_users_program_is_not_run(name, tmp_path, monkeypatch):
    """Neither their own copy of a classic, nor a file that they name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUPERSONIC_DATAPATH", str(tmp_path))
    source = f'#include <stdio.h>\nint main(void) {{ return !fopen("{tmp_path}/ran", "w"); }}'
    (tmp_path / "queens.c").write_text(source)
    shown = supersonic.demo_run("deploy", 1, "case_3", name)
    (deployed,) = json.loads((shown.folder / "run.json").read_text())["programs"]
    assert (tmp_path / "queens.c").samefile(deployed)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_each_call_carries_on_from_the_last(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(demo.CASES, "case_3", demo.Case("llvm", "hoedown/stack.c", 3, 2, 40, 1))
    monkeypatch.setattr(demo, "SPACE", (["Actionhistory"], ["func", "tanh"], ["QLearning"]))
    monkeypatch.setattr(demo, "STEPS", 200)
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
        (
            {"mode": "policy", "case_study": "case_3", "benchmark": "bzip2"},
            "bzip2 has no stand-in.*SUPERSONIC_DATAPATH",
        ),
    ],
)
def test_bad_input_leaves_nothing(arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(supersonic.BadInput, match=cause):
        supersonic.demo_run(**arguments)
    assert not list(tmp_path.iterdir())
