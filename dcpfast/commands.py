"""What the commands share. Nothing here imports torch, so `--help` does not wait for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperCommand

# What bad input, bad settings, a full disk or a stale build raise.
_EXPECTED = (ValueError, OSError, MemoryError, FloatingPointError, ImportError)

Id = Annotated[
    str | None,
    Option(
        "--id", metavar="COLUMN", help="The nodes' ids. Default: found by name or by the links."
    ),
]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. Default: the GPU if there is one.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="For the results. Default: a new folder in runs/.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results that are in --out.")]


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Let `--ignore` take several names, up to the next option or the path of the data."""
        spread: list[str] = []
        for word in args:
            is_path = any(mark in word for mark in "./") and Path(word).exists()
            if spread[-2:-1] == ["--ignore"] and not word.startswith("-") and not is_path:
                spread.append("--ignore")
            spread.append(word)
        return super().parse_args(ctx, spread)


def command_line(*commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in commands:
        app.command(cls=_Command)(command)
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
    except KeyboardInterrupt as interrupt:
        typer.echo(f"Stopped. {interrupt}".strip(), err=True)
        raise typer.Exit(130) from None
