"""What the commands share. Nothing here imports torch, so `--help` does not wait for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

# What bad input, bad settings, a full disk or a stale build raise.
_EXPECTED = (ValueError, OSError, MemoryError, FloatingPointError, ImportError)


def command_line(*commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        app.command()(command)
    return app


@contextmanager
def plain_errors() -> Iterator[None]:
    """End with status 2 and the message alone, if the fault is not the program's."""
    try:
        yield
    except _EXPECTED as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}"
        typer.echo(f"Error: {message}", err=True)
        raise typer.Exit(2) from None
