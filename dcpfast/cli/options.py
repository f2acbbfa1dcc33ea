"""What the commands share. Nothing here imports torch, so `--help` does not wait for it."""

import ast
import codecs
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Context, Option
from typer.core import TyperCommand

from dcpfast.cli.help import format_options
from dcpfast.cli.terminal import escaped, reason, say
from dcpfast.core.names import EXPORT_SUFFIXES

if TYPE_CHECKING:
    from dcpfast.io.dataset import Request

# What bad input, bad settings, a full disk or a stale build raise.
_USER_ERRORS = (ValueError, OSError, MemoryError, FloatingPointError, ImportError)
NAMES = ("layer", "use_rep", "batch_key")  # settings whose values are the data's own words
_PLACES = ("out", "export", "resume", "overwrite")
_HOLDS = ("nodes", "links", "distances")
# "none" is the unit separator, which no text contains.
_SEPARATORS = {"tab": "\t", "space": r"\s+", "comma": ",", "semicolon": ";", "none": "\x1f"}
_SEPARATOR_ALIASES = {"\\t": "tab", " ": "space", r"\s+": "space"}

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
Layer = Annotated[
    str | None,
    Option("--layer", metavar="NAME", help="The layer of an .h5ad file to take, or raw for .raw."),
]
UseRep = Annotated[
    str | None,
    Option("--use-rep", metavar="KEY", help="Or the entry of its obsm, such as X_pca_harmony."),
]
BatchKey = Annotated[
    str | None,
    Option("--batch-key", metavar="COLUMN", help="Remove the differences between these groups."),
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace the files that an earlier run wrote in --out.")
]
Export = Annotated[
    list[Path] | None,
    Option(
        "--export",
        metavar="FILE",
        help="Your rows with their clusters, as .xlsx, .csv or .parquet; or the graph, as .graphml "
        "or .gexf. May be repeated.",
    ),
]
Name = Annotated[
    str | None, Option("--name", metavar="COLUMN", help="What names a node in the report.")
]
Compare = Annotated[
    list[str] | None,
    Option(
        "--compare", metavar="COLUMN...", help="Columns to tabulate by cluster, not to cluster by."
    ),
]
NoReport = Annotated[bool, Option("--no-report", help="Write no report.html.")]
NoBars = Annotated[bool, Option("--quiet", hidden=True)]  # train's, for commands that have no bars

# These overrule what the readers would guess.
Holds = Annotated[str | None, Option("--as", metavar="|".join(_HOLDS), help="What DATA holds.")]
Sep = Annotated[
    str | None,
    Option(
        "--sep",
        metavar="CHARACTER",
        help="What separates the columns of a text file. Or tab, space, comma, semicolon or none.",
    ),
]
Decimal = Annotated[str | None, Option("--decimal", metavar=".|,", help="Its decimal mark.")]
Encoding = Annotated[
    str | None, Option("--encoding", metavar="NAME", help="Its encoding, such as cp1252.")
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether a table names its columns.")
]
Ends = Annotated[
    tuple[str, str] | None,
    Option("--ends", metavar="A B", help="The columns with the two ends of each link."),
]
Weight = Annotated[
    str | None, Option("--weight", metavar="COLUMN|none", help="That with their weights.")
]
Bipartite = Annotated[
    bool | None,
    Option("--bipartite/--no-bipartite", help="Whether the two ends are different kinds of node."),
]


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """An option shown as NAME... takes words up to the next option, or the data's path."""
        takes_several = [p.opts[0] for p in self.params if (p.metavar or "").endswith("...")]
        ctx.meta["words"] = [*args]
        spread: list[str] = []
        for word in args:
            is_path = any(mark in word for mark in "./") and Path(word).exists()
            option = spread[-2] if len(spread) > 1 else None
            if option in takes_several and not word.startswith("-") and not is_path:
                spread.append(spread[-2])
            spread.append(word)
        try:
            return super().parse_args(ctx, spread)
        except Exception as error:
            if hasattr(error, "message"):  # typer's own, which may quote a file's name
                error.message = escaped(error.message)
            raise

    def format_options(self, ctx: Any, formatter: Any) -> None:
        with _plain_errors():
            format_options(self.get_params(ctx), ctx, formatter)

    def invoke(self, ctx: Any) -> Any:
        with _plain_errors():
            return super().invoke(ctx)


@contextmanager
def _plain_errors() -> Iterator[None]:
    """End with status 2 and no traceback, if the fault is not the program's."""
    try:
        yield
    except _USER_ERRORS as error:
        say(f"Error: {reason(error)}", *getattr(error, "__notes__", ()), err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt as interrupt:
        say(f"Stopped. {interrupt}".strip(), *getattr(interrupt, "__notes__", ()), err=True)
        raise typer.Exit(130) from None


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


def reading_request(options: dict[str, Any]) -> "Request":
    """Turn the options of `train` or `predict`, by their parameters' names, into a request."""
    holds, decimal, weight = (options[name] for name in ("holds", "decimal", "weight"))
    if holds is not None and (holds := holds.lower()) not in _HOLDS:
        raise ValueError(f"--as takes one of {', '.join(_HOLDS)}, got {options['holds']!r}")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes '.' or ',', got {decimal!r}")
    if (ends := options["ends"] or None) and ends[0] == ends[1]:
        raise ValueError(f"--ends takes two different columns, got {ends[0]!r} twice")
    sep, encoding = _separator(options["sep"]), _encoding(options["encoding"])
    from dcpfast.io.dataset import Request  # only now, so that --help does not wait for pandas
    from dcpfast.io.text.dialect import Dialect

    return Request(
        edges=options["edges"],
        labels=options.get("labels"),
        id=options["id_column"],
        ignore=tuple(options.get("ignore") or ()),
        name=options["name"],
        compare=tuple(options["compare"] or ()),
        holds=holds,
        dialect=Dialect(sep=sep, decimal=decimal, encoding=encoding, header=options["header"]),
        ends=ends,
        weight="none" if weight and weight.lower() == "none" else weight,
        bipartite=options["bipartite"],
    )


def export_paths(given: Iterable[str | Path] | None) -> tuple[Path, ...]:
    paths = [*map(Path, given or ())]
    for path in paths:
        if path.suffix.lower() not in EXPORT_SUFFIXES:
            raise ValueError(
                f"--export takes a file that ends in {', '.join(EXPORT_SUFFIXES)}; got {path}"
            )
    return tuple({path.resolve(): path for path in paths}.values())


def _separator(word: str | None) -> str | None:
    if word is None or (len(word) == 1 and word not in '"\r\n '):
        return word
    name = _SEPARATOR_ALIASES.get(word.lower(), word.lower())
    if name not in _SEPARATORS:
        raise ValueError(
            "--sep takes one character other than a quote or a line end, or one of "
            f"{', '.join(_SEPARATORS)}; got {word!r}"
        )
    return _SEPARATORS[name]


def _encoding(name: str | None) -> str | None:
    if name is None:
        return None
    try:
        "".encode(name)  # the look-up alone also finds what is not for text, such as hex
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise ValueError(
            f"--encoding takes a name such as utf-8, utf-16, cp1252 or shift-jis, got {name!r}"
        ) from None


def command_to_repeat(context: Context) -> str:
    """The command line, without the options that only say where the results go."""
    words = ["python", "-m", f"dcpfast.{context.command.name}"]
    for option in context.command.params:
        value: Any = context.params.get(option.name or "")
        if option.param_type_name == "argument":
            words.append(f"./{value}" if str(value).startswith("-") else str(value))
        elif option.name in _PLACES or value in (option.default, ()):
            continue
        elif isinstance(value, bool):
            words.append((option.opts if value else option.secondary_opts)[0])
        else:
            for one in value if option.multiple else [value]:
                words += [option.opts[0], *map(str, one if option.nargs > 1 else [one])]
    return shlex.join(words)


def merged_settings(flags: dict[str, Any], assignments: list[str] | None) -> dict[str, Any]:
    """Join the settings that have their own option, where it was given, with those of --set."""
    given = {name: value for name, value in flags.items() if value is not None}
    settings = {name: value if name in NAMES else _lowered(value) for name, value in given.items()}
    for assignment in assignments or []:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"--set takes NAME=VALUE, got {assignment!r}")
        name = name.lower().replace("-", "_")
        value = text if name in NAMES else setting_value(text)
        if settings.setdefault(name, value) != value:
            raise ValueError(f"{name} is set twice, to {settings[name]!r} and to {value!r}")
    return settings


def as_typed(
    settings: dict[str, Any], assignments: Iterable[str], own: Mapping[str, str]
) -> dict[str, Any]:
    """Give the settings of a user's method their letter case back. `own` has their annotations."""
    settings = dict(settings)
    for assignment in assignments:
        typed, _, text = (part.strip() for part in assignment.partition("="))
        typed = typed.replace("-", "_")
        alike = (name for name in own if name.lower() == typed.lower())
        if name := typed if typed in own else next(alike, None):
            value = settings.pop(typed.lower(), setting_value(text))
            with suppress(ValueError, SyntaxError, TypeError):
                value = text = ast.literal_eval(text) if own[name] != "str" else text
            settings[name] = text if isinstance(value, str) else value
    return settings


def setting_value(text: str) -> Any:
    try:
        return _lowered(ast.literal_eval(text.capitalize()))  # so that "true" is True
    except (ValueError, SyntaxError, TypeError):
        return text.lower()


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value
