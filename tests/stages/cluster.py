"""A cluster of two nodes on loopback, and a search on it during which the second is killed.

The second node cannot see the folder `driver`, which holds the programs, the run and the first node's store.
"""

import os
import subprocess
import sys
from pathlib import Path

import supersonic
from supersonic.stages import launcher
from tests.support import COMMAND, eventually


def node(address):
    with launcher.local_node(address, 1):
        print("up", flush=True)
        sys.stdin.read()


def head(trace, *search):
    with launcher.local_ray(1):
        import ray

        address, store, log = ray.get_runtime_context().gcs_address, str(Path("node").absolute()), Path("log")
        log.touch()
        blind = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none driver && exec "$@"', "sh"]
        second = [*blind, sys.executable, "-m", __spec__.name, "node", address]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(second, env=os.environ | {"SUPERSONIC_CACHE": store}, **pipes) as other:
            assert other.stdout.readline() == b"up\n"
            eventually(lambda: ray.cluster_resources().get("CPU") == 2)
            command = [*trace.split(), *COMMAND, *search, "--log", log.absolute(), "--ray-address", address]
            stranger = subprocess.run(
                [*command, "--out", "stranger"], cwd="driver", env=os.environ | {"RAY_AUTH_TOKEN": "wrong"}
            )
            assert (stranger.returncode, Path("driver/stranger").exists()) == (2, False)
            with subprocess.Popen([*command, "--out", "run"], cwd="driver") as driver:
                try:
                    eventually(lambda: driver.poll() is not None or store in log.read_text())
                    assert supersonic.status("driver/run")["state"] == "running"
                finally:
                    other.kill()
    sys.exit(driver.returncode)


if __name__ == "__main__":
    {"head": head, "node": node}[sys.argv[1]](*sys.argv[2:])
