"""The function that is proved is the one in the whole file, with the user's flags."""

import numpy as np
import pytest

from supersonic.protocol import BadInput


def result(kernel, argument):
    cases = np.array([[argument], [0]], np.uint64)
    return int(kernel.engine.run(kernel.targets[0], cases)[0][0, 0]) % 2**32


def test_a_variable_that_another_function_sets_is_no_constant(load, inputs):
    with pytest.raises(BadInput, match=r"setting\.c, line 5: .*a memory access .*bias"):
        load((inputs / "setting.c").read_text(), "setting.c", function="round_up")


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("static int k; int *where = &k;\nint f(int x) { return x + k; }", {}, "line 2: .*a memory access"),
        ("static int k;\nint f(int x) { return x + k; }", {"name": "f.h"}, "line 2: .*a memory access"),
        ("static int n; int g(void) { return n; }\nint f(int x) { n++; return x; }", {}, "line 2: .*a memory access"),
        ("__attribute__((weak)) int g(int x) { return 1; }\nint f(int x) { return x + g(x); }", {}, "uses g, which"),
        ("int g(int x) { return 1; }\nint f(int x) { return x + g(x); }", {"cflags": "-fPIC"}, "g, which .* replace"),
        ("__attribute__((ms_abi)) int f(int x) { return x; }", {}, "another calling convention"),
        (
            "int f(int x) {\n#ifdef __clang__\nreturn x;\n#else\nreturn x * 3 == 231 ? 0 : x;\n#endif\n}",
            {},
            "one thing under gcc and another under clang for %edi = 0x4d",
        ),
        ('#pragma GCC optimize("wrapv")\nint f(int x) { return x + 1 > x; }', {}, "another under clang .*0x7fffffff"),
        ("int f(int x) { return x; }", {"cflags": "-mno-bmi2"}, "rule out bmi2"),
        ("int f(int x) { return x; }", {"cflags": "-march=x86-64-v2"}, "give a lower --march"),
        ("int f(int x) { return x; }", {"cflags": "-m32"}, "64-bit"),
    ],
)
def test_a_function_whose_meaning_is_not_fixed_is_refused(load, text, settings, message):
    with pytest.raises(BadInput, match=message):
        load(text, function="f", **settings)


@pytest.mark.parametrize(
    ("text", "cflags", "argument", "expected"),
    [
        ("static int k = 5; int g(void) { return k; } int f(int x) { return x + k; }", "", 1, 6),
        ("#define K 1\nvoid g(void) {\n#undef K\n#define K 2\n}\nint f(int x) { return x + K; }", "", 1, 3),
        ("int g(void) { return __COUNTER__; } inline int f(int x) { return x + __COUNTER__; }", "", 1, 2),
        ("int f(int x) { return (char)x; }", "-funsigned-char -masm=intel -flto -g", 200, 200),
        ("int f(int x) { return x + 1 > x; }", "-fwrapv -fno-omit-frame-pointer", 2**31 - 1, 0),
        ("enum e { A }; static int f(int x) { return x + sizeof(enum e); }", "-fshort-enums", 1, 2),
    ],
)
def test_the_rest_of_the_file_and_the_flags_give_the_meaning(load, text, cflags, argument, expected):
    assert result(load(text, function="f", cflags=cflags)[2], argument) == expected


def test_compilers_may_differ_where_c_is_undefined(load):
    kernel = load("int f(int x) { return (x * 4) / 4 + (1 << x > 0) + (-x == x); }")[2]
    assert kernel.agreed_cases()[0].shape[1] < kernel.goal().cases.shape[1]
    assert result(kernel, 3) == 4


def test_no_other_code_of_the_file_is_run(load, tmp_path):
    start = f'__attribute__((constructor)) static void start(void) {{ fopen("{tmp_path}/ran", "w"); }}'
    kernel = load(f"#include <stdio.h>\n{start}\nint f(int x) {{ return x + 1; }}")[2]
    assert result(kernel, 1) == 2
    assert not (tmp_path / "ran").exists()


def test_a_file_with_a_huge_system_header_is_read(load, inputs):
    assert result(load((inputs / "immintrin.c").read_text())[2], 12) == 8


def test_an_intrinsic_is_refused_by_the_line_that_uses_it(load, inputs):
    with pytest.raises(BadInput, match=r"crc\.c, line 2: .*an unsupported instruction \(crc32"):
        load((inputs / "crc.c").read_text(), "crc.c")
