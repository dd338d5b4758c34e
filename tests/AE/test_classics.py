import pytest

from AE import classics
from supersonic import BadInput
from supersonic_tasks.llvm.service import LlvmTask


@pytest.mark.slow
def test_each_stand_in_checks_itself():
    task = LlvmTask(classics.options(classics.find("hello")))
    for name in classics.NAMES[:24]:
        program = classics.resolve(name, task.describe())
        assert classics.is_stand_in(program)
        assert task.export(program, task.open(program).starts[0]).check == "tested", name


def test_other_names_are_left_to_the_task(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.c").touch()
    description = LlvmTask().describe()
    for name in ("hoedown", "hoedown/html.c", "mine.c", "mine"):
        assert classics.resolve(name, description) is None
    assert classics.options(classics.resolve("mine", description, tmp_path)) == {}


def test_a_name_resolves_first_in_the_users_folder(tmp_path, monkeypatch):
    (tmp_path / "queens.c").write_text("int main(void) { return 0; }")
    monkeypatch.setenv(classics.VARIABLE, str(tmp_path))
    assert (classics.find("queens").project, classics.find("sha").project) == ("classics", "stand-ins")
    with pytest.raises(BadInput, match=f"bzip2.c.* in {tmp_path}"):
        classics.find("bzip2")
    with pytest.raises(BadInput, match="is not there"):
        classics.find("queens", tmp_path / "nowhere")
