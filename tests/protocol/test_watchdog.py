"""A service that is reached by address: late, started again, busy, stopped or silent."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from supersonic.protocol import BadInput, Candidate, MachineFault, SuperSonicError, access, watchdog
from supersonic.protocol.connection import Connection, TaskSpec
from tests.protocol.test_service import RED
from tests.protocol.test_serving import TOKEN, served
from tests.support import eventually

ONE_THREAD = """
import socket, sys, threading, time
listener, behind = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
listener.bind(sys.argv[1]); listener.listen(); print(flush=True)
caller, _ = listener.accept()
behind.connect(sys.argv[2])
def relay(source, sink):
    while data := source.recv(1 << 16):
        sink.sendall(data)
threading.Thread(target=relay, args=(behind, caller), daemon=True).start()
relay(caller, behind)
"""
"""Stands for a server that is too busy to greet anyone: it relays its first connection, and accepts no other."""


@pytest.fixture(autouse=True)
def _impatient(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv(access.TOKEN, raising=False)
    monkeypatch.setenv(watchdog.SILENCE, "1")
    monkeypatch.setattr(watchdog, "PROBE_SECONDS", 0.1)


def connected(address):
    return contextlib.closing(Connection(TaskSpec(address)))


def test_a_service_is_waited_for_when_it_starts_late_and_when_it_starts_again(scratch, monkeypatch):
    monkeypatch.setenv(watchdog.SILENCE, "60")
    monkeypatch.setattr(watchdog, "STARTING_SECONDS", 60)
    with ThreadPoolExecutor(3) as pool, connected(f"unix:{scratch}/s") as connection:
        for _ in range(2):
            calls = [pool.submit(connection.measure, RED, Candidate("red")) for _ in range(3)]
            eventually(connection.take_unjudged)
            time.sleep(1)  # Three attempts in a row would be over by now.
            with served("--socket", f"{scratch}/s"):
                assert [each.result().value for each in calls] == [800] * 3
            connection.take_unjudged()


@pytest.mark.parametrize("flags", [(), ("--port", "0")])
def test_a_long_call_is_waited_for_and_a_stopped_service_is_not(flags):
    with served("--pause", "2.5", *flags) as (address, process), connected(address) as connection:
        assert connection.measure(RED, Candidate("red")).value == 800
        assert not connection.take_unjudged()
        process.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(process.pid, os.WUNTRACED)  # Until all its threads have stopped, one of them may still answer.
            with pytest.raises(MachineFault, match=f"has not answered for 1 s.*{watchdog.SILENCE}"):
                connection.describe()
        finally:
            process.send_signal(signal.SIGCONT)
        assert connection.take_unjudged() == {"the service was lost": 1}
        assert connection.describe().name == "locks"


def test_a_long_call_is_waited_for_even_if_the_service_greets_nobody_meanwhile(scratch, monkeypatch):
    monkeypatch.setenv(access.TOKEN, TOKEN)
    with served("--pause", "2.5") as (behind, _):
        with connected(behind) as connection:
            connection.describe()
        command = [sys.executable, "-c", ONE_THREAD, scratch / "s", behind.removeprefix("unix:")]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as relay, connected(f"unix:{scratch}/s") as connection:
            relay.stdout.readline()
            connection.describe()
            assert connection.measure(RED, Candidate("red")).value == 800


def test_a_port_that_never_answers_and_a_socket_that_is_not_there_are_named(scratch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with connected(address) as connection, pytest.raises(MachineFault, match=f"{address} has not answered"):
            connection.describe()
    with connected(f"unix:{scratch}/s") as connection, pytest.raises(MachineFault, match=r"reached.*No such file"):
        connection.describe()


def test_closing_ends_the_wait(scratch, monkeypatch):
    monkeypatch.setenv(watchdog.SILENCE, "60")
    with ThreadPoolExecutor(1) as pool:
        with connected(f"unix:{scratch}/s") as connection:
            call = pool.submit(connection.describe)
            eventually(connection.take_unjudged)
        with pytest.raises(SuperSonicError, match="is closed"):
            call.result()


def test_a_limit_that_is_no_number_is_named(scratch, monkeypatch):
    monkeypatch.setenv(watchdog.SILENCE, "soon")
    with pytest.raises(BadInput, match=f"{watchdog.SILENCE} is 'soon'"):
        Connection(TaskSpec(f"unix:{scratch}/s"))
