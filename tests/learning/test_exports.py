"""Each export gives the client's own scores."""

import ctypes
import json
import runpy
import subprocess
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import supersonic
from supersonic.environment.episode import Place
from supersonic.learning.client import Client
from supersonic.protocol import Choice, Observation
from supersonic_tasks.llvm.service import CLIENT
from tests import locks, training
from tests.conftest import ROOT
from tests.support import cli_here, succeeded

CHOICES = 1000
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-trigraphs"]
ODD_NAMES = ('"""', "*/ ??/", "a\\", "new\nline", "é", "%s{0}", "0", "")
KINDS = {
    "sites": ("sites", "Features", "Regression"),
    "embedding": ("sites", "Word2vec", "Regression"),
    "linear": ("sites", "Features", "QLearning"),
    "history": ("walk", "Actionhistory", "Regression"),
}


@pytest.fixture(scope="module", params=[*KINDS, "shipped", "earlier release"])
def client(request, evaluator, unseen_locks, tmp_path_factory):
    if request.param not in KINDS:
        return CLIENT if request.param == "shipped" else ROOT / "tests/storage/formats/3/run"
    (actions, state, algorithm), folder = KINDS[request.param], tmp_path_factory.mktemp("client")
    trained = training.trained(evaluator, unseen_locks, 100, algorithm, actions, state, 400)
    if request.param == "history":
        trained = replace(trained, actions=ODD_NAMES, starts=(ODD_NAMES[:2],))
    trained.save(folder)
    return folder


@pytest.fixture(scope="module")
def cases(client):
    """Random choices as an export takes them, each with the score that deploy gives it."""
    stored, policy, rng, found = Client.load(client), supersonic.load_policy(client), np.random.default_rng(0), []
    actions, kind = stored.actions, stored.combination.StatList
    for _ in range(CHOICES):
        text, site = (" ".join(rng.choice(locks.COLOURS, 3)) for _ in range(2))
        seen = Observation(text, tuple(rng.lognormal(0, 1, len(stored.features))))
        number, listed = int(rng.integers(len(actions))), bool(policy.feature_count and rng.random() < 0.7)
        own = tuple(rng.lognormal(0, 1, len(stored.choice_features)))
        choice = Choice(actions[number], "site", own, site) if listed else Choice(actions[number])
        place = Place(
            None, np.zeros(0), seen, recent=tuple(actions[each] for each in rng.permutation(len(actions))[:2])
        )
        history = [{place.recent[1]: 1, place.recent[0]: 0.5}.get(each, 0) for each in actions]
        state = {"Features": seen.features, "Actionhistory": history}.get(kind) or policy.embed(text)
        found.append((state, number, [*own, *policy.embed(site)] if listed else [], policy.rate(place, [choice])[0]))
    assert np.std([each[-1] for each in found]) > 0.01
    return found


def agree(scores, cases):
    return scores == pytest.approx([each[-1] for each in cases], rel=1e-4, abs=1e-4)


def test_python(client, cases, tmp_path):
    module = runpy.run_path(supersonic.export(client, out=tmp_path / "policy.py"))
    assert agree([module["score"](state, module["ACTIONS"][at], features) for state, at, features, _ in cases], cases)
    assert module["ACTIONS"] == Client.load(client).actions
    assert ("passes each vector" in " ".join(module["__doc__"].split())) == bool(
        supersonic.load_policy(client).embed("red")
    )
    with pytest.raises(ValueError, match="a state has"):
        module["score"]([*cases[0][0], 0], 0)


def test_the_loaded_policy(client, cases):
    policy, actions = supersonic.load_policy(client), Client.load(client).actions
    assert agree([policy.score(state, actions[at], features) for state, at, features, _ in cases], cases)


def test_c(client, cases, tmp_path):
    succeeded("export", client, "--format", "c", "--out", tmp_path / "2nd policy.inc")
    (source := tmp_path / "use.c").write_text(
        '#include "2nd policy.inc"\n#include "2nd policy.inc"\n'
        "double rate(double *s, const char *a, double *f) { return score(s, policy_2nd_policy_action(a), f); }\n"
    )
    subprocess.run(
        ["gcc", "-std=c99", *STRICT, "-O2", "-shared", "-fPIC", source, "-lm", "-o", tmp_path / "use.so"], check=True
    )
    subprocess.run(["g++", *STRICT, "-fsyntax-only", "-x", "c++", source], check=True)
    rate, actions = ctypes.CDLL(tmp_path / "use.so").rate, Client.load(client).actions
    rate.restype = ctypes.c_double

    def array(values):
        return (ctypes.c_double * len(values))(*values) if values else None

    assert agree([rate(array(state), actions[at].encode(), array(features)) for state, at, features, _ in cases], cases)
    assert rate(array(cases[0][0]), b"unknown", None) == -np.inf


def test_onnx(client, cases, tmp_path):
    onnx.checker.check_model(file := supersonic.export(client, out=tmp_path / "policy.onnx"), full_check=True)
    session = onnxruntime.InferenceSession(file)
    plain = [np.nan] * len(json.loads(session.get_modelmeta().custom_metadata_map["features"]))
    states, actions, features, _ = zip(*cases, strict=True)
    inputs = {
        "state": np.float32(states),
        "action": np.int64(actions),
        "features": np.float32([f or plain for f in features]),
    }
    assert agree(session.run(None, inputs)[0].tolist(), cases)


@pytest.mark.parametrize(
    ("run", "arguments", "cause"),
    [
        (CLIENT, ["--out", "mine.py"], "is no earlier export"),
        (CLIENT, ["--out", "mine.py/policy.py"], "cannot be written"),
        (CLIENT, ["--out", "policy.txt"], "names no format"),
        (CLIENT, ["--out", "policy.rs", "--format", "rust"], "unknown format"),
        (".", ["--out", "policy.py"], "holds no client"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(run, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("mine")
    done = cli_here("export", run, *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["policy.py", "policy.h", "policy.onnx"])
def test_an_earlier_export_is_replaced_by_the_same_bytes(name, tmp_path):
    first = supersonic.export(CLIENT, out=tmp_path / name).read_bytes()
    assert supersonic.export(CLIENT, out=tmp_path / name).read_bytes() == first
