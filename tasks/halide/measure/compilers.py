"""Finds the C or C++ compiler for generators and for the programs that run pipelines."""

import shutil

from supersonic_tasks.common.builds import toolchain


def compiler(name: str) -> list[str]:
    """Return the system's `cc` or `c++` or, if there is none, the pinned Clang in its place."""
    if found := shutil.which(name):
        return [found]
    pinned = toolchain.pinned()
    return [pinned.clang, *["--driver-mode=g++"] * (name == "c++"), *pinned.flags]


def archiver() -> str:
    return shutil.which("ar") or toolchain.beside((pinned := toolchain.pinned()).opt, "llvm-ar", pinned.version)
