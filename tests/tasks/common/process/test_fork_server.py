"""A tool that crashes, hangs or eats memory is judged alike whether it runs warm or as a process."""

import subprocess

import psutil
import pytest

from supersonic.protocol import MachineFault
from supersonic_tasks.common.builds import native, toolchain
from supersonic_tasks.common.process import execution
from supersonic_tasks.common.process.execution import Limits
from supersonic_tasks.common.process.fork_server import SHIM_SOURCE, WarmTool
from tests.support import alive, eventually

TOOL = r"""
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int runs;
int main(int count, char **words) {
  switch (words[1][0]) {
  case 'c': raise(SIGSEGV);
  case 'k': raise(SIGKILL);
  case 'l': for (;;) {}
  case 's': sleep(1000);
  case 'm': while (malloc(1 << 20)) {} perror("tool"); abort();
  case 'i': return 1;
  }
  printf("%d %s", ++runs, words[count - 1]);
}
"""


@pytest.fixture(scope="module", params=[True, False], ids=["warm", "cold"])
def tool(request, tmp_path_factory):
    found, path = toolchain.find(""), tmp_path_factory.mktemp("a tool") / "tool"
    compiler = [found.clang, *found.flags]
    subprocess.run([*compiler, "-xc", "-", "-o", path], input=TOOL.encode(), check=True)
    tool = WarmTool(str(path), native.library(SHIM_SOURCE) if request.param else None)
    yield tool
    assert tool.warm == request.param


@pytest.mark.parametrize(
    ("word", "outcome"),
    [("crash", "crash"), ("loop", "timeout"), ("sleep", "timeout"), ("memory", "memory"), ("invalid", "invalid")],
)
def test_a_fault_is_an_outcome_and_the_next_run_is_fresh(tool, word, outcome, tmp_path):
    limits = Limits(1, 256 << 20)
    assert tool.run([word], limits, tmp_path).outcome() == outcome
    assert tool.run(["ok", "two wörds"], limits, tmp_path).stderr.decode() == "1 two wörds"


def test_a_kill_from_outside_is_the_machines_fault(tool, tmp_path):
    with pytest.raises(MachineFault):
        tool.run(["kill"], Limits(), tmp_path).outcome()


def test_what_a_command_started_ends_with_it():
    pid = int(execution.run(["sh", "-c", "sleep 1000 & echo $!"], Limits()).stdout)

    def gone():
        try:
            return not alive(psutil.Process(pid))
        except psutil.NoSuchProcess:
            return True

    assert eventually(gone)
