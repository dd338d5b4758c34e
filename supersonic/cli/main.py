"""The `supersonic` command: exit statuses, and errors as one line."""

import atexit
import gc
import signal
import sys
from typing import NoReturn

import click

from supersonic.cli.commands import supersonic

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
OBJECTS_PER_COLLECTION = 50_000
"""At Python's default of 700, collecting garbage is a good part of the time that large libraries take to import."""


def main() -> NoReturn:
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # Else Python would look for garbage among all that torch and Ray made, only to exit.
    execute(supersonic, "supersonic")


def execute(command: click.Command, name: str) -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up as Ctrl-C does.
    try:
        sys.exit(command.main(prog_name=name, standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.ClickException as error:
        _leave(BAD_INPUT, error.format_message())
    except (click.Abort, KeyboardInterrupt):
        _leave(INTERRUPTED, "interrupted")
    except Exception as error:
        from supersonic.protocol import BadInput, SuperSonicError

        if not isinstance(error, SuperSonicError | OSError):
            raise
        _leave(BAD_INPUT if isinstance(error, BadInput) else FAILED, str(error))


def _leave(status: int, message: str) -> NoReturn:
    print(f"supersonic: {' '.join(message.splitlines())}", file=sys.stderr)
    sys.exit(status)
