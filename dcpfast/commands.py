"""What the commands share. Nothing here imports torch, so `--help` does not wait for it."""

import ast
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
    str | None, Option(help="cpu, cuda or cuda:N. Default: the GPU, if the job is large enough.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="For the results. Default: a new folder in runs/.")
]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Any estimator parameter. May be repeated."),
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results that are in --out.")]


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option shown as NAME... takes words up to the next option, or the data's path."""
        takes_several = [p.opts[0] for p in self.params if (p.metavar or "").endswith("...")]
        spread: list[str] = []
        for word in args:
            is_path = any(mark in word for mark in "./") and Path(word).exists()
            option = spread[-2] if len(spread) > 1 else None
            if option in takes_several and not word.startswith("-") and not is_path:
                spread.append(spread[-2])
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


def merged_settings(flags: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    settings = {name: value for name, value in flags.items() if value is not None}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"--set takes NAME=VALUE, got {assignment!r}")
        name, value = name.lower().replace("-", "_"), setting_value(text)
        if settings.setdefault(name, value) != value:
            raise ValueError(f"{name} is set twice, to {settings[name]!r} and to {value!r}")
    return settings


def setting_value(text: str) -> Any:
    try:
        value = ast.literal_eval(text.capitalize())  # so that "true" is True
    except (ValueError, SyntaxError, TypeError):
        value = text
    return value.lower() if isinstance(value, str) else value
