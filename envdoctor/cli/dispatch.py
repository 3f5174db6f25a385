"""Hands the arguments to the command that they name."""

import importlib
from collections.abc import Iterable
from typing import Annotated

import typer

from envdoctor import __version__


def dispatch(commands: Iterable[str], arguments: list[str], started: float) -> int:
    """Returns the exit status. A command's module may define `SETTINGS` for Click's context."""
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in commands:
        module = importlib.import_module(f"envdoctor.cli.{name}")
        app.command(name, context_settings=getattr(module, "SETTINGS", None))(module.command)
    try:
        status = typer.main.get_command(app).main(
            arguments or ["--help"],
            "envdoctor",
            standalone_mode=False,
            windows_expand_args=False,
            obj=started,
        )
    except typer.Abort:
        raise KeyboardInterrupt from None
    return int(status or 0)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"envdoctor {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Examines a Python environment and its machine before training, and prints the fixes."""
