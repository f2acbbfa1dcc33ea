"""`python -m dcpfast.cut`: the options for getting other clusters from a finished run."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dcpfast.cli import options, startup
from dcpfast.train import job_of_command

__all__: list[str] = []


def cut(
    context: Context,
    run_dir: Annotated[
        Path, Argument(metavar="RUN_DIR", help="The folder of a run of the default method.")
    ],
    n_clusters: Annotated[
        str | None,
        Option("-k", metavar="N", help="The number of clusters, or with --within that of parts."),
    ] = None,
    within: Annotated[
        str | None,
        Option(metavar="CLUSTER", help="Split only this cluster. The others keep their nodes."),
    ] = None,
    name: options.Name = None,
    compare: options.Compare = None,
    out: options.Out = None,
    export: options.Export = None,
    overwrite: options.Overwrite = False,
    no_report: options.NoReport = False,
    quiet: options.NoBars = False,
) -> None:
    """Get another number of clusters from a finished run, with no training."""
    if n_clusters is None:
        raise ValueError("give the number of clusters with -k, as in -k 12")
    k, cluster = _whole("-k", n_clusters), None if within is None else _whole("--within", within)
    if not run_dir.is_dir():
        fault = "is a file" if run_dir.exists() else "does not exist"
        raise NotADirectoryError(f"{run_dir} {fault}; give the folder that train wrote")
    shown = name, tuple(compare or ()), options.export_paths(export)
    with startup.first_imports():
        from dcpfast.cli.cut import Cut, run  # only now, so that --help does not wait for torch

    command = options.command_to_repeat(context)
    run(Cut(run_dir, k, cluster, out, overwrite, not no_report, *shown, command), job_of_command)


def _whole(option: str, text: str) -> int:
    with suppress(ValueError):
        return int(text)
    raise ValueError(f"{option} must be a whole number, got {text!r}")


if __name__ == "__main__":
    options.command_line(cut)()
