"""Finds a clang and its own `opt`: the user's, else one on PATH, else the pinned one."""

import functools
import hashlib
import os
import platform
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from supersonic.protocol import BadInput
from supersonic_tasks.common.machine.downloads import conda_prefix
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits

PINNED = "21.1.8"
OLDEST = 19
_ON_PATH = ("clang", "clang-21", "clang-20", "clang-19", "clang-22")


@dataclass(frozen=True)
class Toolchain:
    """A clang, with the `opt` of the same version and an `llvm-objdump`."""

    clang: str
    opt: str
    objdump: str
    flags: tuple[str, ...]
    """The flags that this clang needs to find the system's headers and libraries."""
    version: str
    fingerprint: str


def find(clang: str) -> Toolchain:
    if clang:
        return _inspect(clang)
    for name in _ON_PATH:
        try:
            return _inspect(name)
        except BadInput:
            continue
    return pinned()


def pinned(number: str = PINNED) -> Toolchain:
    """Return conda-forge's LLVM of this version, installing it if necessary."""
    packages = [f"{name}=={number}" for name in ("clang", "clangxx", "llvm-tools", "lld")]
    prefix = conda_prefix(f"llvm-{number}", packages)
    # This clang brings its own sysroot, which is used only on a machine without a C library's headers.
    system = ("--no-default-config", "--sysroot=/", f"--target={platform.machine()}-linux-gnu")
    return _inspect(str(prefix / "bin/clang"), system if Path("/usr/include/stdio.h").exists() else ())


def _inspect(name: str, flags: tuple[str, ...] = ()) -> Toolchain:
    found = shutil.which(name)
    if not found:
        raise BadInput(f"--clang {name}: no such program")
    clang = os.path.abspath(found)
    banner, number = version(clang, "clang")
    major = number.partition(".")[0]
    if not number:
        raise BadInput(f"--clang {name}: this is not clang")
    if int(major) < OLDEST:
        raise BadInput(f"--clang {name} is version {number}, and {OLDEST} or newer is needed")
    # A wrapper such as ccache lies in another folder than the compiler, whose banner says where that is.
    folders = [Path(clang).parent, Path(clang).resolve().parent, *re.findall(r"InstalledDir: (.+)", banner)]
    names = (f"opt-{major}", "opt")
    for choice in (*(os.path.join(folder, each) for folder in folders for each in names), *names):
        opt = shutil.which(choice)
        if opt and version(opt, "LLVM")[1] == number:
            sizes = [os.stat(tool).st_size for tool in (clang, opt)]
            identity = repr((re.findall(r".*version.*|Target: .*", banner), flags, sizes))
            fingerprint = f"llvm-{number}-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
            return Toolchain(
                clang, os.path.abspath(opt), beside(opt, "llvm-objdump", number), flags, number, fingerprint
            )
    raise BadInput(f"--clang {name}: no `opt` of version {number} beside it or on PATH; install llvm-{major}")


def beside(opt: str, tool: str, number: str) -> str:
    """Find a tool that comes in the same package as `opt`, whose version is `number`."""
    major = number.partition(".")[0]
    names = (f"{tool}-{major}", tool)
    paths = (os.path.join(os.path.dirname(path), name) for path in (opt, os.path.realpath(opt)) for name in names)
    if found := next(filter(None, map(shutil.which, (*paths, *names))), None):
        return os.path.abspath(found)
    raise BadInput(f"no `{tool}` beside {opt} or on PATH; install llvm-{major}")


def objdump_of(compiler: Sequence[str]) -> str:
    """Return a gcc's or clang's own objdump, which knows every instruction that it can emit, or "" if it has none."""
    name = "llvm-objdump" if version(compiler[0], "clang")[1] else "objdump"
    named = execution.run([*compiler, f"-print-prog-name={name}"], Limits(60)).stdout
    return shutil.which(os.fsdecode(named).strip()) or ""


def version(tool: str, product: str) -> tuple[str, str]:
    """Return a tool's `--version` text, and its version number, which is "" unless the tool is `product`."""
    try:
        path = shutil.which(tool) or tool
        banner = _banner(os.path.abspath(path), os.stat(path).st_mtime_ns)
    except OSError:
        return "", ""
    match = re.search(rf"{product} version (\d+\.\d+\.\d+)", banner)
    return banner, match[1] if match else ""


@functools.cache
def _banner(path: str, _modified: int) -> str:
    return execution.run([path, "--version"], Limits(20)).stdout.decode(errors="replace")
