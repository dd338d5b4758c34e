import os
import subprocess
import sys

import numpy as np
import pytest

from supersonic.environment.evaluator import Evaluator
from supersonic.learning.components import Components
from supersonic.learning.states import bert, doc2vec
from supersonic.learning.states.base import DEFAULT_BERT, ProgramState
from supersonic.learning.states.plain import from_function
from supersonic.protocol import BadInput, Observation
from supersonic.protocol.connection import TaskSpec
from supersonic.storage.store import Store

EMBEDDINGS = ("Word2vec", "Doc2vec", "Bert")


@pytest.fixture(scope="module")
def observations():
    with Evaluator(TaskSpec("llvm")) as evaluator:
        chosen = [each for each in evaluator.description.benchmarks if each.project == "zopfli"][:6]
        return [evaluator.open(each).opened.observation for each in chosen]


def fit(name, observations, store=None):
    return Components().state(name).fit(observations, DEFAULT_BERT, store)


def test_the_embeddings_are_different_models(observations):
    distances = []
    for name in EMBEDDINGS:
        state = fit(name, observations)
        vectors = np.array([state.raw(each) for each in observations])
        assert len({vector.tobytes() for vector in vectors}) == len(observations)
        distances.append(np.linalg.norm(vectors[:, None] - vectors, axis=-1)[np.triu_indices(len(vectors), 1)])
    assert np.corrcoef(distances)[np.triu_indices(len(EMBEDDINGS), 1)].max() < 0.99


def test_training_and_embedding_are_the_same_in_every_process():
    script = (
        "from supersonic.learning.components import Components\n"
        "from supersonic.protocol import Observation\n"
        "texts = [Observation(' '.join(f'w{i * j % 17}' for j in range(300))) for i in range(1, 6)]\n"
        "for name in 'Word2vec', 'Doc2vec':\n"
        "    print(Components().state(name).fit(texts, '').raw(Observation('w1 w2 w2 unknown')).tolist())"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in ("1", "2")
    }
    assert len(printed) == 1


def test_doc2vec_infers_what_gensim_does(observations):
    state, model = fit("Doc2vec", observations), doc2vec.train(observations)
    ours = np.array([state.raw(each) for each in observations])
    theirs = np.array([model.infer_vector(words, epochs=30) for words in doc2vec.tokens.documents(observations)])
    ours, theirs = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (ours, theirs))
    assert (ours @ theirs.T).argmax(axis=1).tolist() == list(range(len(observations)))
    assert np.diag(ours @ theirs.T).min() > 0.8


@pytest.mark.parametrize("lines", [300, 20_000])
def test_bert_reads_to_the_end_of_a_long_program(lines):
    state = fit("Bert", [Observation("a"), Observation("b")])
    body = "x = load y\n" * lines
    assert not np.array_equal(state.raw(Observation(body + "return")), state.raw(Observation(body + "throw")))


def test_bert_loads_from_a_folder(tmp_path):
    tokenizer, model, _ = bert._model(DEFAULT_BERT)
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)
    texts = [Observation("add"), Observation("mul")]
    assert np.array_equal(bert.Bert.fit(texts, str(tmp_path)).raw(texts[0]), fit("Bert", texts).raw(texts[0]))


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_embeddings_are_cached_by_content(name, tmp_path, monkeypatch):
    texts = [Observation("add mul"), Observation("load store")]
    state = fit(name, texts, Store(tmp_path))
    expected = state.raw(texts[0])
    monkeypatch.setattr(type(state), "embed", lambda *_: pytest.fail("embedded again"))
    assert np.array_equal(type(state)(state.fitted, Store(tmp_path)).raw(Observation("add mul")), expected)


@pytest.mark.parametrize("name", EMBEDDINGS)
def test_a_program_without_text_has_a_vector(name):
    assert np.isfinite(fit(name, [Observation("a b"), Observation("c")]).raw(Observation(""))).all()


def test_a_users_state_of_varying_length_is_named():
    with pytest.raises(BadInput, match="state 'ragged' must give 1 finite"):
        from_function("ragged", lambda seen: [1.0] * len(seen.text)).fit([Observation("a"), Observation("bb")], "")


def test_an_edited_state_of_a_users_is_not_served_from_the_store(tmp_path):
    for value in 1, 2:
        kind = type("Mine", (ProgramState,), {"embeds_text": True, "embed": lambda *_, value=value: [value]})
        assert kind.fit([Observation("a")], "", Store(tmp_path)).raw(Observation("a")) == [value]
