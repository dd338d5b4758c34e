"""What several test files do: run the command, and watch processes."""

import ipaddress
import re
import subprocess
import sys
import time

import psutil

COMMAND = [sys.executable, "-m", "supersonic"]
STRACE = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,sendto,sendmsg,sendmmsg,bind", "-o"]
SMALL = {"survey": 500, "steps": 1200, "evals": 3, "validation": 6, "progress": False}


def cli(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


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
