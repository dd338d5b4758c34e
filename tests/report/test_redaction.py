"""The values of -D flags stay out of what people pass on: the report and a client."""

import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import supersonic
from supersonic.learning import client_formats
from supersonic.learning.components import Components
from supersonic.protocol import Observation
from supersonic.storage.redaction import HIDDEN, Redactor
from tests import locks
from tests.conftest import ROOT
from tests.support import SMALL, succeeded

SPELLINGS = [
    "-DKEY=hunter2",
    "-D KEY=hunter2",
    "-DKEY='swordfish hunter2' -O2",
    "'-DKEY=swordfish hunter2'",
    '-D "KEY=swordfish hunter2"',
    r"-DKEY=swordfish\ hunter2",
    r"-DKEY=\"hunter2\"",
    "-DKEY='hunter2",
    "-DA=1 '-DKEY(x)=x + hunter2'",
    "-Wp,-DKEY=hunter2,-DB=swordfish",
    "-Wp,-D,KEY=hunter2",
    "-Xpreprocessor -D -Xpreprocessor KEY=hunter2",
    "--define-macro KEY=hunter2",
    "--define-macro=KEY=hunter2",
    "CFLAGS=-DKEY=hunter2 make",
    """make CFLAGS='-O2 -DKEY="swordfish hunter2" {flags}' && ./test""",
    """sh -c "make CFLAGS='-D KEY=hunter2'" """,
    "cmake -DKEY:STRING=hunter2 .",
]


@pytest.mark.parametrize("option", SPELLINGS)
def test_a_value_is_hidden_in_any_spelling(option):
    quoted = f"this failed: {option}\nand so did {shlex.quote(option)}\nthe cause"
    unknown, known = Redactor([])(quoted), Redactor([option])("a.c:1:5: undeclared identifier 'my_hunter2'")
    assert "hunter2" not in unknown
    assert "swordfish" not in unknown
    assert unknown.startswith("this failed: ")
    assert unknown.endswith("\nthe cause")
    assert known == f"a.c:1:5: undeclared identifier 'my_{HIDDEN}'"


def test_the_rest_of_a_message_stays():
    redacted = Redactor(["-DNDEBUG -DFAST=1 -DPIN=42 -std=c11 -Iinclude"])
    assert redacted("cc -DFAST=1 -DNDEBUG -std=c11 a.c: 1 of 142 in include is 42") == (
        f"cc -DFAST={HIDDEN} -DNDEBUG -std=c11 a.c: 1 of 142 in include is {HIDDEN}"
    )
    assert redacted('    1 | #define KEY "other"\nerror') == f"    1 | #define KEY {HIDDEN}\nerror"


@pytest.mark.parametrize(
    "start",
    [
        "--check fails: ",
        "--check fails with its recipe: ",
        "--check fails on your own build, in a copy of /src: ",
        "2 better candidates were refused (wrong-output: --run fails: ",
        "2 better candidates were refused (wrong-output: ",
        "every candidate failed (crash: ",
    ],
)
def test_what_a_failing_command_printed_is_hidden(start):
    assert Redactor([])(f"a note; {start}no; upload (hunter2)\nfailed: hunter2") == f"a note; {start}{HIDDEN}"


def test_what_a_check_printed_is_in_the_result_and_not_in_the_report(unseen_locks, tmp_path):
    options = {"method": "random", "remark": "--check fails: hunter2", "progress": False}
    (result,) = supersonic.deploy("locks", unseen_locks / "project100/red.lock", out=tmp_path, **options).programs
    report = (tmp_path / "report.html").read_text()
    assert ("hunter2" in result.note, "hunter2" in report, "--check fails" in report) == (True, False, True)


@pytest.mark.slow
def test_a_run_keeps_the_values_and_its_report_and_clients_do_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUPERSONIC_HOME", str(tmp_path / "home"))
    for program in locks.write_programs("training", 18).rglob("*.lock"):
        program.write_text(program.read_text().replace("lock", "hunter2"))  # As if a macro were expanded.
    locks.write_programs("unseen", 6, first=600)
    sizes = [f"--{name}={value}" for name, value in SMALL.items() if name != "progress"]
    space = ["--states", "Word2vec", "--rewards", "func", "--algorithms", "QLearning", "--folds", 2]
    options = ["--remark", "cc -D KEY=hunter2 cannot find hunter2", "--version", " -DKEY=hunter2"]
    succeeded("search", "locks", "training", "--out", "run", *sizes, *space, *options)
    succeeded("deploy", "locks", "unseen/project100", "--client", "run", "--out", "out", *options)
    assert supersonic.promote("run", "unseen/project100", evals=20, progress=False).promoted

    reports = [Path("run/report.html"), Path("out/report.html")]
    shared = [*reports, *Path("run").rglob("client.json"), *Path("home").rglob("*.json")]
    assert {each.name for each in shared} == {"report.html", "client.json", "promotion.json"}
    assert [each for each in shared if "hunter2" in each.read_text()] == []
    assert f"cc -D KEY={HIDDEN} cannot find {HIDDEN}" in reports[1].read_text()
    assert json.loads(Path("run/run.json").read_text())["task"]["settings"]["remark"] == options[1]


@pytest.mark.parametrize("name", ["Word2vec", "Doc2vec"])
def test_a_released_vocabulary_of_words_embeds_as_before_and_is_saved_without_them(name, tmp_path):
    texts = [Observation("add add add hunter2 hunter2"), Observation("add load")]
    state, released = Components().state(name).fit(texts, ""), ROOT / "tests/storage/formats/2/run/client"
    manifest = json.loads((released / "client.json").read_text()) | {"state": {"words": ["add", "hunter2", "load"]}}
    manifest["combination"]["StatList"] = name
    config = client_formats.upgraded(manifest, load_file(*released.glob("weights-*")))[0]["state"]
    assert np.array_equal(type(state)(replace(state.fitted, config=config)).raw(texts[0]), state.raw(texts[0]))
    assert "hunter2" not in json.dumps(config)
