"""Stands in for each compiler call of a build that we run: records it, and hands it to `supersonic-cc`."""

import json
import os
import sys

from supersonic_tasks.common.builds import commands
from supersonic_tasks.llvm.launcher import cli

PYTHON = "SUPERSONIC_INTERCEPT"
"""The environment variable that names this Python. While it is set, intercept.c sends compiler calls here."""
CALLS = "SUPERSONIC_CALLS"
"""The environment variable that names the folder in which each call is recorded."""
FLAGS = "SUPERSONIC_FLAGS"
"""The environment variable that holds a JSON list of flags to add to each call."""


def main() -> None:
    del os.environ[PYTHON]  # The real compiler is started next, and must not come back here.
    compiler, *words = sys.argv[1:]
    compiler = os.path.abspath(compiler)
    added = json.loads(os.environ[FLAGS])
    if "clang" in os.path.basename(compiler) + os.path.basename(os.path.realpath(compiler)):
        added = ["--start-no-unused-arguments", *added, "--end-no-unused-arguments"]
    if not all(each.startswith("-") for each in words) and words[0] != "-cc1":  # Else it is a query, or no driver.
        words = commands.with_flags(words, *added)
    # Response files are expanded now, since Ninja deletes them.
    call = {"directory": os.getcwd(), "arguments": [compiler, *commands.expanded(words, ".")]}
    with open(os.path.join(os.environ[CALLS], f"{os.times().elapsed:020.2f}-{os.getpid()}.json"), "w") as file:
        json.dump(call, file)
    cli.launch([compiler, *words])


if __name__ == "__main__":
    main()
