import subprocess

from supersonic_tasks.common.binary import archives


def test_an_archive_s_member_is_replaced_by_its_content(tmp_path):
    for folder, text in ("a", "int a = 1;"), ("b", "int b = 2;"), ("c", "int a = 5; static volatile char x[99] = {1};"):
        (tmp_path / folder).mkdir()
        compile_it = ["gcc", "-c", "-xc", "-", "-o", f"{folder}/a-name-too-long-for-a-header.o"]
        subprocess.run(compile_it, input=text.encode(), cwd=tmp_path, check=True)
    subprocess.run("ar qcs x.a a/* b/*", shell=True, cwd=tmp_path, check=True)
    old, new = (next((tmp_path / each).iterdir()).read_bytes() for each in "ac")
    (tmp_path / "x.a").write_bytes(archives.replaced((tmp_path / "x.a").read_bytes(), {old: new}))
    (tmp_path / "main.c").write_text("extern int a, b; int main(void) { return 10 * a + b; }")
    assert subprocess.run("gcc main.c x.a && ./a.out", shell=True, cwd=tmp_path).returncode == 52
