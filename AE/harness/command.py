"""Makes a benchmark's command line from the signatures of its functions."""

import sys
from collections.abc import Callable

import typer


def run(*commands: Callable[..., None]) -> None:
    """Run the one function, or the one that the first argument names. The module's docstring is the help."""
    about = sys.modules["__main__"].__doc__
    app = typer.Typer(help=about, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    for each in commands:
        app.command(help=None if commands[1:] else about)(each)
    app(help_option_names=["-h", "--help"])
