"""The autoscheduler in a CMake project."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import halide as hl
import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow

MORE = """
add_supersonic_library(arm FROM generator GENERATOR sharpen FUNCTION_NAME sharpen TARGETS arm-64-linux THREADS 4)
add_supersonic_library(written FROM generator GENERATOR sharpen THREADS 1 SCHEDULE written_file)
add_supersonic_library(gpu FROM generator GENERATOR sharpen FEATURES cuda)
add_supersonic_library(beam FROM generator GENERATOR sharpen THREADS 2 PARAMS autoscheduler.beam_size=1)
add_library(again OBJECT again.cpp "${written_file}")
target_include_directories(again PRIVATE "${CMAKE_BINARY_DIR}")
target_link_libraries(again PRIVATE Halide::Halide)
"""


def run(folder, *command):
    variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=variables, text=True, capture_output=True)
    return done.returncode, done.stdout + done.stderr


def built(folder, target):
    return run(folder, "cmake", "--build", "build", "--target", target)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = shutil.copytree(ROOT / "examples/programs/sharpen", tmp_path_factory.mktemp("a project") / "sharpen")
    (folder / "again.cpp").write_text('#include "written.schedule.h"\n')
    with (folder / "CMakeLists.txt").open("a") as file:
        file.write(MORE)
    status, said = run(folder, "cmake", "-B", "build")
    assert not status, said
    return folder


def test_the_library_gives_the_right_pixels_at_any_size(project):
    status, said = built(project, "check")
    assert not status, said
    assert run(project, "build/check") == (0, "0 wrong pixels\n")


def test_the_schedule_is_written_as_code_that_compiles_and_follows_the_threads(project):
    status, said = built(project, "again")
    assert not status, said
    schedule = (project / "build/written.schedule.h").read_text()
    assert ".vectorize(" in schedule
    assert ".parallel(" not in schedule


@pytest.mark.skipif(not (os.environ.get("CI") or shutil.which("aarch64-linux-gnu-gcc")), reason="needs gcc for Arm")
def test_a_schedule_for_arm_gives_the_right_pixels(project):
    status, said = built(project, "arm.update")
    assert not status, said
    (project / "sharpen.h").write_text('#include "build/arm.h"\n')
    sources = "check.c", "build/arm.a", "build/arm.runtime.a", f"-I{hl.install_dir()}/include"
    assert not built(project, "arm.runtime.update")[0]
    status, said = run(project, "aarch64-linux-gnu-gcc", "-O1", "-static", *sources, "-o", "on-arm")
    (project / "sharpen.h").unlink()
    assert not status, said
    assert run(project, "qemu-aarch64", "on-arm") == (0, "0 wrong pixels\n")


@pytest.mark.parametrize(("target", "cause"), [("gpu", "CPUs only"), ("beam", "autoscheduler.beam_size: the one")])
def test_a_refusal_fails_the_build(project, target, cause):
    status, said = built(project, target)
    assert status
    assert cause in said


def test_another_version_of_halide_fails_the_configuration(tmp_path):
    (tmp_path / "HalideHelpersConfig.cmake").touch()
    (tmp_path / "HalideHelpersConfigVersion.cmake").write_text("set(PACKAGE_VERSION 19.0.0)")
    lines = "cmake_minimum_required(VERSION 3.28)", "project(old NONE)", "find_package(SuperSonic REQUIRED)"
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    status, said = run(tmp_path, "cmake", "-B", "build", f"-DHalideHelpers_DIR={tmp_path}")
    assert status
    assert "this project has Halide 19.0.0" in " ".join(said.split())
