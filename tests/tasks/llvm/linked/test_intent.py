"""A tuned build keeps what the user's own flags, units and linker options ask for."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from supersonic.protocol import BadInput, Candidate, Program
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.service import LlvmTask
from tests.tasks.llvm.launching import exported_build

pytestmark = pytest.mark.usefixtures("faults")
LTO = "-Oz -flto -fuse-ld=lld -Qunused-arguments"


@pytest.fixture
def clang():
    found = toolchain.find("")
    return shlex.join([found.clang, *found.flags])


def opened(folder, build, binary="app"):
    task, program = LlvmTask({"build": build, "binary": binary}), Program(folder, folder)
    return task, program, task.open(program)


def test_a_loop_does_not_leave_its_no_builtin_file(clang):
    task, program, _ = opened("no-builtin", f"make CC='{clang}'")
    assert "may be forced inline" in task.measure(program, Candidate("inline-callee@fill_bytes")).message


@pytest.mark.parametrize("option", ["--wrap=to_millivolts", "--wrap,to_millivolts"])
def test_a_unit_whose_function_any_link_wraps_is_left_alone(clang, option):
    Path("wrap/plain.c").write_text("void show_channel(int, int); int main(void) { show_channel(1, 2); }")
    links = f"{clang} plain.o vendor.o -o app && {clang} -fuse-ld=lld -Wl,{option} main.o vendor.o -o test"
    *_, found = opened("wrap", f"for f in *.c; do {clang} -Oz -c $f; done; {links}")
    assert [each.name for each in found.parts] == ["plain.c"]
    assert "redirects calls of its to_millivolts" in found.skipped["vendor.c"]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_a_unit_that_is_kept_at_another_level_has_no_recipe(clang, level):
    *_, found = opened("kept", f"{clang} -Os -c main.c && {clang} -Os {level} -c legacy.c && {clang} *.o -o app")
    assert found.skipped == {"legacy.c": f"your build keeps it at {level}"}


@pytest.mark.parametrize(
    ("cc", "flags", "plan"), [("gcc", "-Os -flto", "gcc:-Oz"), ("", LTO, "opt:inline-threshold=100")]
)
def test_an_unoptimised_unit_stays_so_under_lto(clang, cc, flags, plan):
    build = "$CC -c main.c && $CC -O0 -c legacy.c && $CC main.o legacy.o -o app".replace(
        "$CC", f"{cc or clang} {flags}"
    )
    exported_build("kept", build, plan)
    listing = subprocess.check_output(["objdump", "-d", "--disassemble=pause_for", "out/linked/app"], text=True)
    assert re.search(r"\tj", listing)
    assert subprocess.check_output("out/linked/app", text=True).split()[0] == "11112222"


def test_gccs_size_level_adds_no_branch_to_a_unit():
    *_, found = opened("branches", "gcc -O2 -c ct.c && gcc -O2 -c main.c && gcc ct.o main.o -o app")
    assert [each.name for each in found.parts] == ["main.c"]
    assert "has gained a conditional branch" in found.skipped["ct.c"]


def test_gccs_size_level_makes_no_unoptimised_function_call_itself():
    Path("kept/legacy.c").write_text("long strlen(const char *s) { long n = 0; while (s[n]) n++; return n; }")
    Path("kept/main.c").write_text("long strlen(const char *); int main(int n, char **v) { return strlen(*v); }")
    *_, found = opened("kept", "gcc -w -c main.c && gcc -w -c legacy.c && gcc *.o -o app")
    assert "strlen calls strlen" in found.skipped["legacy.c"]


def test_under_gccs_lto_only_the_unit_that_would_branch_keeps_its_level():
    Path("branches/main.c").write_text("int puts(const char *); int main(int n, char **v) { while (n--) puts(v[n]); }")
    build = "for f in ct main; do gcc -O2 -flto -c $f.c; done; gcc -O2 -flto -rdynamic ct.o main.o -o app"
    assert list(exported_build("branches", build, "")["units"]) == ["main.c"]
    listing = subprocess.check_output(["objdump", "-d", "--disassemble=twice", "out/linked/app"], text=True)
    assert "ret" in listing
    assert not re.search(r"\tj", listing)


def test_a_link_adds_frame_pointers_to_all_but_the_function_that_borrows_the_register(clang):
    build = f"{clang} {LTO} -fno-inline-functions limbs.c main.c -o app"
    task, program, _ = opened("rbp", build)
    assert task.measure(program, Candidate("opt:frame-pointer=all")).ok
    linked = task.loaded(program).files("opt:frame-pointer=all")[0]
    Path("app").write_bytes(linked.content)
    for name, has_frame in ("read_limbs", True), ("print_scaled", False):
        listing = subprocess.check_output(["objdump", "-d", f"--disassemble={name}", "app"], text=True)
        assert bool(re.search(r"mov +%rsp,%rbp", listing)) == has_frame


def test_a_rust_program_is_named_as_one():
    Path("kept/from_rust.c").write_text('const char *volatile p = "/rustc/0/library/core"; int main(void) {}')
    with pytest.raises(BadInput, match="app is compiled from Rust"):
        opened("kept", "mkdir deps && gcc from_rust.c -o deps/app-1 && ln deps/app-1 app")
