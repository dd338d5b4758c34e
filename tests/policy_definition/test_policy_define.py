import pytest

from supersonic import BadInput
from supersonic.policy_definition import policy_file
from supersonic.policy_definition.folds import folds
from supersonic.policy_definition.policy_define import SuperOptimizer
from supersonic.protocol import Program

POLICY = 'states = ["Word2vec", "Bert"]\nalgorithms = ["PPO"]\nfolds = 2\n[weights]\nsize = 2\n'


def test_every_combination_with_the_last_key_fastest():
    combinations, count = SuperOptimizer(
        StateFunctions=["Word2vec", "doc2VEC", "Bert"],
        RewardFunctions=["relative_measure", "tan", "func", "weight"],
        RLAlgorithms=["MCTS", "PPO", "DQN", "QLearning"],
        ActionFunctions=["init"],
    ).PolicyDefined()
    assert count == len(combinations) == 48
    assert list(combinations[1].items()) == [
        ("StatList", "Word2vec"),
        ("ActList", "init"),
        ("RewList", "relative_measure"),
        ("AlgList", "PPO"),
    ]
    assert combinations[16]["StatList"] == "Doc2vec"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"RLAlgorithms": ["PPPO"]}, "Did you mean 'PPO'"),
        ({"StateFunctions": []}, "at least one state"),
        ({"RewardFunctions": [lambda gain: 1]}, "named function"),
        ({"RLAlgorithms": [print]}, "subclass of supersonic.Algorithm"),
        ({"weights": {"sise": 1}}, "Did you mean 'size'"),
        ({"weights": {"size": -1}}, "none negative"),
        ({"folds": 1}, "2 or more"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(BadInput, match=message):
        SuperOptimizer(**arguments)


def test_folds_keep_projects_whole_and_cover_every_program(training_locks):
    found = SuperOptimizer(datapath=training_locks).cross_valid()
    assert len(found) == 3
    assert len({each.name for _, validation in found for each in validation}) == 36
    for training, validation in found:
        assert len(training) + len(validation) == 36
        assert not {each.project for each in training} & {each.project for each in validation}


def test_one_project_is_divided_by_file_and_too_few_files_are_refused(training_locks):
    assert [len(fold.validation) for fold in SuperOptimizer(datapath=training_locks / "project0").cross_valid()] == [
        2
    ] * 3
    with pytest.raises(BadInput, match="7 folds need at least 7 different programs, and there are 6"):
        SuperOptimizer(datapath=training_locks / "project0", folds=7).cross_valid()


def test_the_tasks_validation_split_is_the_first_fold():
    programs = [Program(str(n), project=str(n), split="validation" if n == 2 else "training") for n in range(9)]
    assert folds(programs, 3)[0].validation == [programs[2]]


@pytest.mark.parametrize(
    "content",
    [
        POLICY.encode("utf-8-sig"),
        POLICY.encode("utf-16"),
        POLICY.replace("\n", "\r\n").encode(),
        POLICY.upper().encode(),
        POLICY.replace("states", "StateFunctions").replace('["PPO"]', '"ppo"').encode(),
    ],
)
def test_a_policy_file_reads_the_same_however_it_was_saved(content, tmp_path):
    (tmp_path / "policy.toml").write_bytes(content)
    expected = SuperOptimizer(["Word2vec", "Bert"], RLAlgorithms=["PPO"], folds=2, weights={"size": 2})
    assert repr(SuperOptimizer(**policy_file.read(tmp_path / "policy.toml"))) == repr(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("algoritms = []", "'algoritms'. Did you mean 'algorithms'"),
        ("states = [", "not TOML"),
        ("datapath = 3", "text"),
        ("", "sets nothing"),
    ],
)
def test_a_bad_policy_file_names_its_fault(text, message, tmp_path):
    (tmp_path / "policy.toml").write_text(text)
    with pytest.raises(BadInput, match=message):
        policy_file.read(tmp_path / "policy.toml")
