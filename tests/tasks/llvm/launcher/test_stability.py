"""What does not change a program's instructions changes neither the tuned code nor `--status`."""

import json
import os
import shlex
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.launcher import recipes
from supersonic_tasks.llvm.launcher.recipes import Recipe, Recipes
from tests.tasks.llvm.launching import LAUNCHER, exported_build

pytestmark = pytest.mark.usefixtures("faults")
LTO, FRAME = "-Oz -flto -fuse-ld=lld -Qunused-arguments", "opt:frame-pointer=all"
STAMPED = '__attribute__((used)) void stamp(void) { puts(VERSION " built " __DATE__); }\n'


@pytest.fixture
def clang():
    found = toolchain.find("")
    return shlex.join([found.clang, *found.flags])


def replayed(folder, build, strict="1", **variables):
    """Build in the folder itself. Returns what the launcher said, and then what `--status` did."""
    Path("log").unlink(missing_ok=True)
    paths = {"SUPERSONIC_RECIPES": "out/recipes.json", "SUPERSONIC_REPLAYED": "log", "CCACHE_DIR": "ccache"}
    variables |= {name: os.path.abspath(each) for name, each in paths.items()} | {"SUPERSONIC_STRICT": strict}
    options = {"shell": True, "cwd": folder, "env": os.environ | variables, "capture_output": True, "text": True}
    done = subprocess.run(build, **options)
    assert done.returncode == 0, done.stderr
    return done.stderr, subprocess.run(f"{LAUNCHER} --status", **options).stdout.splitlines()[1:]


def file(path):
    return objects.read(Path(path).read_bytes())


@pytest.mark.parametrize(
    ("cc", "flags", "plan"),
    [
        ("", LTO, FRAME),
        ("", "-Oz", {"tally.c": FRAME}),
        ("gcc", "-Os -flto", "gcc:-Oz"),
        ("gcc", "-Os", {"tally.c": "gcc:-Oz"}),
    ],
    ids=["clang-lto", "clang", "gcc-lto", "gcc"],
)
def test_debug_information_a_new_stamp_and_ccache_leave_a_recipe_fresh(clang, cc, flags, plan):
    def build(compiler, version="$(cat .git/tag)", more=""):
        words = f'{compiler} {flags} -DLIMIT=5 -DVERSION=\\"{version}\\" {more}'
        return f"{words} -c tally.c -o tally.o && {words} tally.o -o app"

    cc = cc or clang
    Path("outputs/.git").mkdir()
    Path("outputs/.git/tag").write_text("v1.2")
    with open("outputs/tally.c", "a") as source:
        source.write(STAMPED)
    exported_build("outputs", build(cc), plan)
    tuned = file("out/linked/app")
    assert b"v1.2 built" in tuned.content
    assert time.strftime("%Y").encode() in tuned.content.partition(b"v1.2 built")[2][:13]

    assert replayed("outputs", build(f"{LAUNCHER} {cc}", "v1.30-dirty", "-g")) == ("", [])
    assert file("outputs/app").code_digest == tuned.code_digest
    behind = {"CCACHE_PREFIX": LAUNCHER, "CCACHE_EXTRAFILES": os.path.abspath("out/recipes.json")}
    for _ in ("miss", "hit"):
        assert replayed("outputs", build(f"ccache {cc}"), **behind) == ("", [])
        assert file("outputs/app").code_digest == tuned.code_digest

    Path("outputs/tally.c").write_text(Path("outputs/tally.c").read_text().replace("s * k", "s * k * k"))
    assert replayed("outputs", build(f"{LAUNCHER} {cc}"))[1][0].startswith("stale")


def test_debug_information_does_not_change_gccs_firmware():
    exported_build("firmware", "make", "gcc:-fno-tree-pre", "app.elf")
    assert replayed("firmware", f"make CC='{LAUNCHER} arm-none-eabi-gcc' EXTRA=-g") == ("", [])
    assert file("firmware/app.elf").loaded == file("out/linked/app.elf").loaded


@pytest.mark.skipif(not shutil.which("libtool"), reason="needs libtool")
def test_libtools_second_compilation_is_not_stale(clang):
    exported_build("libtool", f"make CC='{clang}' libwords.la", {"help.c": FRAME}, ".libs/libwords.so")
    assert replayed("libtool", f"make CC='{LAUNCHER} {clang}' help.lo") == ("", [])


def test_a_library_with_symbol_versions_keeps_its_recipe_under_a_new_version(clang):
    def build(cc, version):
        return f"{cc} {LTO} -fPIC -shared -Wl,--version-script=crc.map crc.c -o libcrc.so.{version}"

    exported_build("versions", build(clang, "1.2"), "drop:gvn", "libcrc.so.1.2")
    assert replayed("versions", build(f"{LAUNCHER} {clang}", "1.2")) == ("", [])
    assert file("versions/libcrc.so.1.2").loaded == file("out/linked/libcrc.so.1.2").loaded
    assert replayed("versions", build(f"{LAUNCHER} {clang}", "1.10")) == ("", [])
    assert sorted(os.listdir("versions")) == ["Makefile", "crc.c", "crc.map", "libcrc.so.1.10", "libcrc.so.1.2"]


def test_each_binary_is_tuned_and_no_other_of_the_same_name(clang):
    Path("outputs/two").mkdir()
    plans = dict.fromkeys(["first", "second"], FRAME)
    written = exported_build("outputs", f"make CC='{clang}'", plans, "first second")
    assert (list(written["links"]), written["other_links"]) == (["first", "second"], ["two/first"])
    assert replayed("outputs", f"make CC='{LAUNCHER} {clang}'") == ("", [])
    assert Path("log").read_text().count("\n") == 2
    assert all(file(f"outputs/{each}").loaded == file(f"out/linked/{each}").loaded for each in plans)

    said, status = replayed("outputs", f"make CC='{LAUNCHER} {clang}' F='{LTO} -O3' -B first", strict="")
    assert "first is linked without its recipe, as it was tuned for a build at -Oz, not -O3" in said
    assert "not applied: first" in status


@pytest.mark.parametrize(
    ("output", "name"),
    [
        ("/p/build/app", "b/app"),
        ("/p/build/tests/app", None),
        ("/p/.libs/libx.so.2.0.1T", "lib/libx.so.1"),
        ("/p/tool-1.10", "tool-1.9"),
        ("/p/tool-2", None),
    ],
)
def test_a_link_is_known_by_its_name_whatever_its_version_and_build_folder(output, name):
    links = dict.fromkeys(["b/app", "lib/libx.so.1", "tool-1.9"], Recipe("", []))
    assert Recipes("", {}, links, other_links=["b/tests/app"]).link_of(output) == name


def test_recipes_of_format_2_still_apply(clang):
    link = {"level": "", "edits": [FRAME], "checked": "", "compiler": "clang"}
    old = {"format": 2, "llvm": toolchain.find("").version, "full_lto": False, "links": {"first": link}, "units": {}}
    Path("out").mkdir()
    Path("out/recipes.json").write_text(json.dumps(old))
    assert replayed("outputs", f"mkdir two && make CC='{LAUNCHER} {clang}' two/first") == ("", [])


@pytest.mark.parametrize(("size", "cause"), [(400_000, "nested too deeply"), (3 << 30, "larger than the limit")])
def test_recipes_that_are_too_deep_or_too_large_are_refused(size, cause):
    with open("recipes.json", "wb") as stream:
        stream.write(b"[" * 400_000)
        stream.truncate(size)
    with pytest.raises(ValueError, match=cause):
        recipes.read("recipes.json")
