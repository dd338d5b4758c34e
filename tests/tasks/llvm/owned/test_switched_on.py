"""`SUPERSONIC_AUTO=size`, through real builds."""

import itertools
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile

import supersonic
from supersonic_tasks.common.binary import objects
from supersonic_tasks.common.builds import toolchain
from supersonic_tasks.llvm.launcher import bundle
from supersonic_tasks.llvm.linked.owned_search import client_for
from supersonic_tasks.llvm.owned import shipped
from tests.tasks.llvm.launching import LAUNCHER, listing

HERE = Path(__file__).parents[1]
EXAMPLE = Path(__file__).parents[4] / "examples/programs"
LTO = "-Oz -flto -fuse-ld=lld -Qunused-arguments"
SOURCES = "-Iinclude src/*.c other/check.c"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLE, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("SUPERSONIC_CACHE", str(tmp_path / "cache"))


def sh(script, launcher=LAUNCHER, status=0, **variables):
    """Run a script in which $CC is clang behind the launcher, and $PLAIN is clang. Returns what it printed."""
    tools = toolchain.find("")
    plain = shlex.join([tools.clang, *tools.flags])
    given = {"CC": f"{launcher} {plain}", "PLAIN": plain, "AR": toolchain.beside(tools.opt, "llvm-ar", tools.version)}
    given |= {"LTO": LTO, "SUPERSONIC_AUTO": "size", "SUPERSONIC_STRICT": "1", **variables}
    done = subprocess.run(
        ["sh", "-ec", script], env=os.environ | given, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def read(file):
    return objects.read(Path(file).read_bytes())


def assert_smaller_and_alike(ours, plain="plain"):
    assert read(ours).size < read(plain).size
    assert sh(f"./{ours}") == sh(f"./{plain}") != ""


@pytest.mark.parametrize(
    ("build", "binary"),
    [
        ('make CC="$CC" CFLAGS="$LTO"', "check"),
        ('make CC="$CC" CFLAGS="$LTO -flto=thin"', "check"),
        ('CFLAGS="$LTO" cmake -B b && make -C b', "b/check"),
        (
            f"$CC $LTO -c {SOURCES} && $AR rcT libcalc.a [lps]*.o && $CC $LTO check.o -L. -lcalc -o app",
            "app",
        ),
        (f"$CC $LTO {SOURCES} -static -Wl,--gc-sections,--icf=all -s -o app", "app"),
    ],
)
def test_a_build_gets_smaller_and_prints_the_same(build, binary):
    shutil.copytree(".", "../other")
    sh(f"cd ../other && {build} && cp {binary} ../project/plain", launcher="")
    sh(build)
    assert_smaller_and_alike(binary)


@pytest.mark.skipif(not shutil.which("meson"), reason="needs Meson")
def test_meson_builds_a_shared_library_that_exports_what_it_did():
    Path("meson.build").write_text(
        "project('calc', 'c')\n"
        "calc = shared_library('calc', 'src/lexer.c', 'src/parser.c', 'src/spell.c', include_directories: 'include')\n"
        "executable('check', 'other/check.c', link_with: calc, include_directories: 'include')\n"
    )
    build = "CC_LD=lld meson setup {0} -Db_lto=true -Doptimization=s -Ddebug=false && ninja -C {0}"
    sh(build.format("plain"), launcher="")
    sh(build.format("ours"))
    ours, plain = read("ours/libcalc.so"), read("plain/libcalc.so")
    assert (ours.size < plain.size, ours.exported) == (True, plain.exported)
    assert sh("ours/check") == sh("plain/check")


@pytest.mark.parametrize(
    "order", ['CC="supersonic-cc ccache $PLAIN"', 'CC="ccache $PLAIN" CCACHE_PREFIX=supersonic-cc']
)
def test_objects_from_ccache_give_the_same_file(order, tmp_path):
    sh('make CC="$CC" CFLAGS="$LTO" && mv check direct')
    compile_all = (
        f"export {order}; rm -f */*.o; for f in src/*.c other/*.c; do $CC $LTO -Iinclude -c $f -o ${{f%c}}o; done"
    )
    path = os.pathsep.join([os.path.dirname(LAUNCHER), os.environ["PATH"]])
    counts = sh(f"{compile_all}; {compile_all}; ccache --print-stats", CCACHE_DIR=str(tmp_path / "ccache"), PATH=path)
    sh('make CC="$CC" CFLAGS="$LTO"')
    assert int(re.search(r"direct_cache_hit\t(\d+)", counts)[1]) >= 4
    assert Path("check").read_bytes() == Path("direct").read_bytes()


def test_the_standalone_launcher_is_source_and_gives_the_same_bytes_in_another_folder(tmp_path):
    shutil.copytree(".", other := tmp_path / "another folder")
    (alone := tmp_path / "supersonic-cc").write_bytes(bundle.artifact().content)
    assert Path(shipped.__file__).read_text() in alone.read_text()
    sh('make CC="$CC" CFLAGS="$LTO"', PYTHONHASHSEED="1")
    sh(
        f'cd "{other}" && taskset 1 make CC="$CC" CFLAGS="$LTO"',
        launcher=f"{sys.executable} -S -P {alone}",
        PYTHONHASHSEED="2",
    )
    assert Path("check").read_bytes() == (other / "check").read_bytes()


def test_exceptions_pass_through_shared_unwind_entries_and_a_debugger_follows():
    build = f"$LTO -std=c++17 {HERE}/programs/shapes.cpp -lstdc++"
    sh(f"$PLAIN {build} -o plain && $CC {build} -o ours && $CC -g {build} -o debugged")
    assert_smaller_and_alike("ours")
    assert read("debugged").loaded == read("ours").loaded
    assert len(entries("ours")) < len(entries("plain")) - 3
    shown = sh("gdb -nx -batch -ex 'break innermost' -ex run -ex backtrace ./debugged")
    frames = re.findall(r"^#\d.* (\w+) \(.*shapes\.cpp:(\d+)$", shown, re.M)
    assert frames == [("innermost", "30"), ("third", "31"), ("second", "32"), ("first", "33"), ("main", "65")]


def entries(file):
    with open(file, "rb") as stream:
        found = ELFFile(stream).get_dwarf_info().EH_CFI_entries()
        return [
            (each["initial_location"], each["address_range"], each.get_decoded().table)
            for each in found
            if isinstance(each, FDE)
        ]


def test_every_instruction_has_the_unwind_row_that_its_own_entry_would_give():
    # A list of sections to order keeps each function by itself.
    sh(f": > none && $CC $LTO {SOURCES} -o shared && $CC $LTO {SOURCES} -Wl,--symbol-ordering-file=none -o apart")

    def rows(file):
        tables, found, parsed = entries(file), {}, read(file)
        for each in (
            each for each in parsed.symbols if each.function and each.section and each.section.name == ".text"
        ):
            found[each.name, each.size] = [
                repr({key: rule for key, rule in [row for row in table if row["pc"] <= at][-1].items() if key != "pc"})
                for at in range(each.address, each.address + each.size)
                for start, length, table in tables
                if start <= at < start + length
            ]
        return found

    shared, apart = rows("shared"), rows("apart")
    alike = [key for key in shared.keys() & apart.keys() if len(set(apart[key])) > 1]
    assert len(entries("shared")) < len(entries("apart"))
    assert len(alike) > 2
    assert [shared[key] for key in alike] == [apart[key] for key in alike]


def test_symbols_resolve_and_constructors_run_as_in_the_users_link():
    """An archive has bitcode and machine code. Only dead code needs one member, and only a weak reference another."""
    early = '__attribute__((constructor)) static void early(void) {{ puts("{}"); }}'.format
    files = {
        "main": f"""{early("own")} int hook(void), idle(void), never; __attribute__((weak)) int absent(void);
            __attribute__((weak)) int choice(void) {{ return puts("ours"); }}
            int replaced(void) {{ return puts("replaced"); }} int unused(void) {{ return never ? idle() : 0; }}
            int main(void) {{ hook(); return absent ? absent() : 0; }}""",
        "hook": f"""{early("hook")} int replaced(void);
            __attribute__((weak)) int choice(void) {{ return puts("theirs"); }}
            int hook(void) {{ return choice() + replaced(); }}""",
        "replaced": 'int replaced(void) { return puts("library"); }',
        "absent": 'int absent(void) { return puts("absent"); }',
        "idle": f"{early('idle')} int idle(void) {{ return 1; }}",
    }
    for name, text in files.items():
        Path(f"{name}.c").write_text(f"#include <stdio.h>\n{text}\n")
    sh("$PLAIN -c replaced.c absent.c idle.c hook.c && $CC $LTO -Iinclude -c main.c src/*.c")
    sh("$AR rc mixed.a replaced.o absent.o lexer.o idle.o parser.o hook.o spell.o")
    link = "$LTO main.o mixed.a -Wl,-u,evaluate,-u,spell"
    sh(f"$PLAIN {link} -o plain && $CC {link} -o ours")
    assert read("ours").size < read("plain").size
    assert sh("./ours").split() == sh("./plain").split() == ["idle", "hook", "own", "ours", "replaced"]


def test_an_inline_function_for_a_newer_processor_does_not_stand_in_for_the_plain_one():
    shared = "inline float scaled(float a, float b) { return a * b; } float wide(float); extern volatile float v;\n"
    Path("wide.cpp").write_text(shared + "volatile float v = 2; float wide(float a) { return scaled(a, v); }")
    Path("main.cpp").write_text(shared + "int main(int n, char **) { return n > 5 ? wide(v) : scaled(v, n) < 0; }")
    sh("$CC $LTO -mavx2 -c wide.cpp && $CC $LTO -c main.cpp && $CC $LTO -Iinclude -c src/*.c")
    link = "$LTO wide.o main.o [lps]*.o -Wl,-u,evaluate,-u,spell"
    sh(f"$PLAIN {link} -o plain && $CC {link} -o ours && qemu-x86_64 -cpu Nehalem ./ours")
    assert read("ours").size < read("plain").size


@pytest.mark.parametrize(
    ("target", "start", "emulator"),
    [
        ("--target=thumbv7em-none-eabi", "bl main; movs r7, #1; svc 0", "qemu-arm"),
        ("--target=riscv32-unknown-elf -march=rv32imac", "call main; li a7, 93; ecall", "qemu-riscv32"),
    ],
)
def test_firmware_gets_smaller_and_computes_the_same(target, start, emulator):
    steps = "".join(
        f"__attribute__((noinline)) static unsigned f{n}(unsigned *v, unsigned a) {{"
        f" for (int i = {n}; i < 40; i += 1 + a % 3)"
        f" switch (v[i] & 7) {{ case 0: a += v[i - {n}]; break; case 1: v[i] = a * {n + 3}; break;"
        f" case 2: a ^= table[i & 7]++; break;"
        f" case 3: a -= i; break; case 5: a = a << 3 | a >> 29; }} return a + {f'f{n - 1}(v, a)' if n else 0}; }}\n"
        for n in range(12)
    )
    Path("app.c").write_text(
        f"static unsigned table[8] = {{3, 1, 4}}, values[40];\n{steps}"
        "int main(void) { for (int i = 0; i < 40; i++) values[i] = i * i;"
        " return 1 + (f11(values, 1) + f5(values, 2)) % 99; }"
    )
    Path("start.s").write_text(f".globl _start\n.type _start, %function\n_start: {start}\n")
    build = f"{target} $LTO -g -nostdlib start.s app.c -Wl,--gc-sections,--icf=safe"
    sh(f"$PLAIN {build} -o plain && $CC {build} -o ours")
    assert read("ours").size < read("plain").size
    assert 0 < subprocess.run([emulator, "ours"]).returncode == subprocess.run([emulator, "plain"]).returncode < 100


@pytest.mark.parametrize(
    ("case", "build"),
    [
        ("kept", "$CC $LTO -O0 -c legacy.c && $CC $LTO main.c legacy.o $MORE -o app"),
        ("no-builtin", "$CC $LTO -fno-builtin -c b*.c; $CC $LTO [mt]*.c *.o -Wl,--wrap=memset,-u,memset $MORE -o app"),
        ("rbp", "$CC $LTO *.c $MORE -o app"),
        ("recursion", "$CC $LTO *.c $MORE -o app"),
        ("wrap", "$CC $LTO *.c -Wl,--gc-sections,--wrap=to_millivolts $MORE -o app"),
        ("wrap", "$CC $LTO -fstack-protector-all -fcf-protection -D_FORTIFY_SOURCE=2 -w *.c $MORE -o app"),
    ],
)
def test_inputs_that_once_gave_wrong_code_behave_as_without_it(case, build):
    shutil.copytree(HERE / "faults" / case, "case")
    more = "-w -I../include ../src/*.c -Wl,-u,evaluate,-u,spell,--unresolved-symbols=ignore-all"
    sh(f"cd case && {build} && mv app ../plain", launcher="", MORE=more)
    sh(f"cd case && {build} && mv app ../ours", MORE=more)
    assert read("ours").size < read("plain").size
    assert sh("./ours || echo $?") == sh("./plain || echo $?")


def test_a_table_in_a_named_section_keeps_its_order():
    rows = "".join(f'__attribute__((used, section("rows"))) static const char row{n} = {n};\n' for n in (3, 1, 2))
    Path("table.c").write_text(
        f"#include <stdio.h>\n{rows}extern const char __start_rows[], __stop_rows[];\n"
        "__attribute__((constructor)) static void show(void) {\n"
        '    for (const char *each = __start_rows; each < __stop_rows; each++) printf("%d ", *each);\n'
        "    for (int i = 0; i < 3; i++) if (i > 5) fwrite(&row2, 1, 1, stdout);\n}\n"
    )
    sh(f"$PLAIN $LTO table.c {SOURCES} -o plain && $CC $LTO table.c {SOURCES} -o ours")
    assert_smaller_and_alike("ours")


def test_a_function_keeps_its_promise_and_the_rest_keep_their_gain():
    """`steady` has no branch only once `clamp` is inlined. Of two functions called `pick`, one has none."""
    Path("pick.c").write_text(
        "static __attribute__((noinline)) int pick(int a, int *b) { int n = 0; while (*b++) n += a; return n; }\n"
        "int looping(int a, int *b) { return pick(a, b) + pick(a + 1, b + 1); }\n"
    )
    Path("mask.c").write_text(
        "static int clamp(int a, int b, int c) { if (c - b > 9) while (a > c) a /= 3; return a < b ? b : a; }\n"
        "static __attribute__((noinline)) int pick(int a, int b) { return a > b ? a * 3 : b; }\n"
        "int steady(int a, int b) { return pick(clamp(a, 0, 5), b) + pick(b, a); }\n"
    )
    build = f"$LTO pick.c mask.c {SOURCES} -Wl,-u,looping,-u,steady"
    sh(f"$PLAIN {build} -o plain && $CC {build} -o ours")
    assert_smaller_and_alike("ours")
    for file in ("plain", "ours"):
        bodies = re.findall(r"<(steady|pick[.\d]*)>:\n(.*?)\n\n", listing(file), re.S)
        assert sorted((name[:4], bool(re.search(r"\tj(?!mp)", body))) for name, body in bodies) == [
            ("pick", False),
            ("pick", True),
            ("stea", False),
        ]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        ('make CC="$CC" CFLAGS="-Oz -fuse-ld=lld -Qunused-arguments"', "add -flto"),
        ('make CC="$CC" CFLAGS="$LTO -O2"', "add -Oz"),
        ('make CC="$CC" CFLAGS="$LTO -Wl,-M"', "with -Map"),
        ('make CC="$CC" CFLAGS="-Oz -fuse-ld=bfd -Qunused-arguments"', "-fuse-ld=lld"),
        (f'make CC="{LAUNCHER} gcc" CFLAGS="-Os -flto"', "build with clang"),
        (
            'make CC="$PLAIN" CFLAGS="$LTO" src/lexer.o && make CC="$CC" CFLAGS="$LTO"',
            "src/lexer.o is bitcode that was not compiled",
        ),
    ],
)
def test_a_build_that_cannot_be_served_is_told_once_what_to_add(build, cause):
    warnings = re.findall("supersonic-cc: (.*)", sh(f"{build} && rm check && {build} && ./check", SUPERSONIC_STRICT=""))
    assert [cause in each for each in warnings] == [True]
    assert cause in sh(f"rm check && {build}", status=2)
    assert not Path("check").exists()


def test_an_unknown_processor_is_named():
    Path("one.c").write_text("int _start(int a) { return a + 1; }\n")
    assert "no policy for aarch64" in sh(
        "$CC $LTO --target=aarch64-none-elf -nostdlib one.c -o one", SUPERSONIC_STRICT=""
    )
    assert read("one").machine == objects.AARCH64


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("kill -SEGV $$", "llc crashes"),
        ("kill -XCPU $$", "llc takes too long"),
        ("echo 'error: No space left on device' >&2; exit 1", "No space left on device"),
        ("exit 1", "llc fails with no message"),
        ("", "no `llc`"),
    ],
)
def test_the_users_own_file_is_kept_if_a_tool_fails(script, cause, tmp_path):
    tools, major = toolchain.find(""), toolchain.find("").version.partition(".")[0]
    (own := tmp_path / "bin").mkdir()
    for name in ("clang", "opt", "llvm-objdump", "llvm-nm"):
        real = tools.clang if name == "clang" else toolchain.beside(tools.opt, name, tools.version)
        (own / name).write_text(f'#!/bin/sh\nexec {real} "$@"\n')
    if script:
        (own / "llc").write_text(
            f'#!/bin/sh\ncase $1 in --version) echo "LLVM version {tools.version}"; exit; esac\n{script}\n'
        )
    for each in own.iterdir():
        each.chmod(0o755)
    (shown := tmp_path / "path").mkdir()
    for each in itertools.chain(Path("/usr/bin").glob("[!l]*"), [Path("/usr/bin/ld")]):
        if not each.name.startswith((f"opt-{major}", "clang")):
            (shown / each.name).symlink_to(each)
    build = f"{LAUNCHER} {own}/clang {shlex.join(tools.flags)} $LTO {SOURCES} -o ours && $PLAIN $LTO {SOURCES} -o plain"
    (warning,) = sh(build, SUPERSONIC_STRICT="", PATH=str(shown)).splitlines()
    assert cause in warning
    assert read("ours").loaded == read("plain").loaded


def test_errors_are_the_compilers_own_and_leave_no_object():
    Path("wrong.c").write_text("int f(void) { int unused; return g; }\n")
    Path("warned.c").write_text("int f(void) { int unused; return 0; }\n")
    Path("lonely.c").write_text("int absent(void); int main(void) { return absent(); }\n")
    for words in ("-c wrong.c", "-Wall -Werror -c warned.c"):
        assert sh(f"$CC $LTO {words}", status=1) == sh(f"$PLAIN $LTO {words}", status=1)
    assert not list(Path().glob("*.o"))
    assert sh("$CC $LTO -c lonely.c && $CC $LTO lonely.o", status=1) == sh("$PLAIN $LTO lonely.o", status=1)
    assert "set it to size" in sh("$CC -c warned.c", status=2, SUPERSONIC_AUTO="speed")


def test_a_map_is_of_the_new_file_and_dependencies_are_the_users():
    sh(f"$CC $LTO -c {SOURCES} && $CC $LTO *.o -Wl,-Map=map,--dependency-file=needs -o ours")
    text = next(each for each in read("ours").table if each.name == ".text")
    assert re.search(rf" {text.size:x} +\d+ \.text\n", Path("map").read_text())
    assert all(os.path.exists(each) for each in Path("needs").read_text().replace("\\", "").replace(":", "").split())
    assert not list(Path().glob("ours.*"))


@pytest.mark.parametrize("processor", shipped.PROCESSORS)
def test_the_launchers_policy_is_the_export_of_the_shipped_client(processor):
    file = Path(shipped.__file__).with_name("policies") / f"{processor.replace('-', '_')}.py"
    assert supersonic.export(client_for(processor), out=file.name).read_text() == file.read_text()
