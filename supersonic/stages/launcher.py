"""The one place that starts Ray.

Left to itself Ray asks cloud metadata addresses what machine it is on, finds its own address through a
socket toward a public one, listens on every interface without a token, and writes to the home folder.
Here it does none of that. Part of this reaches into Ray's private modules, which is why Ray's version is
pinned and a test watches every system call that could send a packet.
"""

import contextlib
import functools
import logging
import os
import secrets
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from supersonic.protocol import BadInput, MachineFault
from supersonic.stages import sweeper

_SOCKET_ROOM = len("/session_2000-01-01_00-00-00_000000_4194304/sockets/plasma_store")
_ATTEMPTS = 2  # If the user's process set up gRPC before we could, its fork handlers may abort a start.
_OBJECT_STORE_BYTES = 200 << 20
_SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this holds Ray to loopback on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # The run's database is the record, not Tune's pickles.
    "TUNE_FORCE_TRIAL_CLEANUP_S": "1",  # At a deadline, do not wait for the trials under way.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "no_grpc_proxy": "127.0.0.1,localhost",
}


@functools.cache
def _token() -> str:
    """One for the life of the process: Ray reads it once, and a later start must agree."""
    return secrets.token_hex(32)


@contextlib.contextmanager
def local_ray(jobs: int) -> Iterator[Path]:
    """Run a private Ray on this machine, and yield a scratch folder that ends with it."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, _SETTINGS | {"RAY_AUTH_TOKEN": _token()}))
        stack.enter_context(warnings.catch_warnings(action="ignore"))

        import ray

        if ray.is_initialized():
            raise BadInput("Ray is already running in this process: call ray.shutdown() first")
        # These two were read from the environment at import, which may have happened before.
        stack.enter_context(mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
        stack.enter_context(mock.patch("ray._private.auto_init_hook.enable_auto_connect", False))
        # Even without a dashboard, the API server runs the module that asks for cloud metadata.
        stack.enter_context(mock.patch("ray._private.node.Node.start_api_server"))
        for _ in range(_ATTEMPTS):
            with sweeper.swept_folder(_SOCKET_ROOM) as folder:
                try:
                    reason = _start(folder, jobs)
                    if not reason:
                        yield folder
                        return
                finally:
                    ray.shutdown()
        raise MachineFault(f"Ray did not start: {reason}")


def _start(folder: Path, jobs: int) -> str:
    """Return why Ray did not start, or nothing if it did."""
    import ray

    inherited = sweeper.mark(folder) | {
        "RAY_TMPDIR": str(folder),
        "TMPDIR": str(folder),
        # Workers must find the modules that the user's own components come from.
        "PYTHONPATH": os.pathsep.join(os.path.abspath(each) for each in sys.path if each),
    }
    try:
        with mock.patch.dict(os.environ, inherited):
            ray.init(
                address="local",
                num_cpus=jobs,
                num_gpus=0,
                include_dashboard=False,
                object_store_memory=_OBJECT_STORE_BYTES,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=str(folder),
            )
    except Exception as error:
        logs = (file.read_text(errors="replace") for file in folder.glob("session_latest/logs/raylet.err"))
        return f"{error} {''.join(logs)[:500]}".strip() or repr(error)
    return ""
