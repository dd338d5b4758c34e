"""A command in a copy changes nothing of the user's, by either way of confining it."""

import os
import subprocess

import pytest

from supersonic.protocol import BadInput
from supersonic_tasks.common.builds import sealed, trees


@pytest.fixture(params=[sealed.MOUNTS, sealed.LANDLOCK])
def method(request, monkeypatch):
    if subprocess.run([sealed.prefix("/", [])[0], request.param, "--", "/", "true"]).returncode:
        pytest.skip(f"this machine has no {request.param}")
    monkeypatch.setattr(sealed, "method", lambda: request.param)
    return request.param


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "my project"
    for file in "my project/source", "my project/.git/HEAD", "scratch/kept", "beside":
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("old\n")
    for name, target in ("bin", tmp_path / "scratch"), ("self", root), ("up", ".."), ("file", "../beside"):
        (root / name).symlink_to(target)
    return root


def state(folder):
    return {each: (each.read_bytes(), each.stat().st_mtime_ns) for each in trees.files_in(folder)}


def shell(copy, script):
    return copy.run(["sh", "-c", script, "sh", copy.root], sealed.BUILD_LIMITS)


def test_no_path_or_link_leads_a_write_to_the_users_files(method, root):
    before, copy = state(root.parent), sealed.Snapshot(root).copy()
    paths = 'source self/source "$1/source" "$1/new" bin/kept "$1/../scratch/kept" file up/beside .git/HEAD'
    shell(copy, f'for each in {paths}; do echo new > "$each"; done; rm -rf "$1/../scratch"; mv "$1" "$1.moved"')
    assert state(root.parent) == before
    assert (copy.local("source").read_text(), copy.local("bin/kept").read_text()) == ("new\n", "new\n")
    assert not copy.holds(copy.local("file"))


def test_a_command_reads_version_control_and_what_links_lead_to(method, root):
    copy = sealed.Snapshot(root).copy()
    printed = shell(copy, "pwd; cat .git/HEAD file bin/kept self/source").stdout.decode().splitlines()
    assert printed == [str(root if method == sealed.MOUNTS else copy.tree), *["old"] * 4]


def test_a_compiler_server_is_not_asked(method, root, tmp_path, monkeypatch):
    (tmp_path / "sccache").write_text("#!/bin/sh\necho served\n")
    (tmp_path / "sccache").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert shell(sealed.Snapshot(root).copy(), "sccache echo compiled").stdout == b"compiled\n"


def test_a_read_only_tree_is_built_and_its_copy_removed(root):
    (root / "source").chmod(0o444)
    root.chmod(0o555)
    copy = sealed.Snapshot(root).copy()
    assert all(each.stat().st_mode & 0o200 for each in (copy.tree, copy.local("source")))
    shell(copy, "mkdir locked; touch locked/file; chmod 500 locked")
    folder = copy.folder
    del copy
    assert not folder.exists()


def test_a_tree_that_is_too_large_is_refused_before_it_is_copied(root, tmp_path):
    with open(root / "image", "wb") as sparse:
        sparse.truncate(trees.LARGEST_BYTES + 1)
    with pytest.raises(BadInput, match="holds over 4 GB"):
        trees.copy(root, tmp_path / "copy", lambda _: False)
    assert not (tmp_path / "copy").exists()


def test_a_tree_that_is_too_deep_is_refused(root):
    root.joinpath(*"d" * (trees.DEEPEST + 1)).mkdir(parents=True)
    with pytest.raises(BadInput, match="nested over"):
        sealed.Snapshot(root)
