"""`python -m dcpfast.predict`: the options for assigning new nodes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dcpfast.commands import Device, Id, Out, Overwrite, command_line, plain_errors

__all__: list[str] = []


def predict(
    run_dir: Annotated[
        Path, Argument(metavar="RUN_DIR", help="The folder of a run, or a saved model.")
    ],
    data: Annotated[
        str, Argument(metavar="DATA", help="The nodes to assign, in any form that train reads.")
    ],
    edges: Annotated[
        str | None,
        Option(metavar="FILE", help="Their links: to each other and, for auto, to fitted nodes."),
    ] = None,
    id_column: Id = None,
    device: Device = None,
    out: Out = None,
    overwrite: Overwrite = False,
    quiet: Annotated[bool, Option("--quiet", hidden=True)] = False,  # as for train; it has no bars
) -> None:
    """Assign new nodes to the clusters of a finished run."""
    with plain_errors():
        from dcpfast.assign import run  # only now, so that --help does not wait for torch

        run(run_dir, data, edges, id_column, device or "auto", out, overwrite)


if __name__ == "__main__":
    command_line(predict)()
