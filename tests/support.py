"""What several test files do: run the command, and watch processes."""

import contextlib
import io
import ipaddress
import re
import signal
import subprocess
import sys
import time
from unittest import mock

import psutil
import pytest

from supersonic.cli.commands import supersonic
from supersonic.cli.main import execute

COMMAND = [sys.executable, "-m", "supersonic"]
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-o"]
SMALL = {"survey": 500, "steps": 3000, "evals": 3, "validation": 6, "jobs": 1, "progress": False}


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def cli_here(*arguments):
    """As `cli`, but in this process, which saves importing everything again."""
    out, errors, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    with (
        mock.patch("sys.argv", ["supersonic", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(errors),
        pytest.raises(SystemExit) as ended,
    ):
        execute(supersonic, "supersonic")
    signal.signal(signal.SIGTERM, handler)
    return subprocess.CompletedProcess(arguments, ended.value.code, out.getvalue(), errors.getvalue())


def succeeded(*arguments):
    """Run a command in this process, and return what it printed."""
    done = cli_here(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def eventually(condition, seconds=90):
    """Wait for something that another process does. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def addresses(trace):
    found = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace)
    return {ipaddress.ip_address((four or six).removeprefix("::ffff:")) for four, six in found}


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
