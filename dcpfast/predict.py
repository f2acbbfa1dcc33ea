"""`python -m dcpfast.predict`: the options for assigning new nodes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dcpfast.cli.options import (
    Bipartite,
    Decimal,
    Device,
    Encoding,
    Ends,
    Header,
    Holds,
    Id,
    Out,
    Overwrite,
    Sep,
    Weight,
    command_line,
    plain_errors,
    reading_request,
    repeating,
)

__all__: list[str] = []


def predict(
    context: Context,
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
    holds: Holds = None,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    header: Header = None,
    ends: Ends = None,
    weight: Weight = None,
    bipartite: Bipartite = None,
    device: Device = None,
    out: Out = None,
    overwrite: Overwrite = False,
    quiet: Annotated[bool, Option("--quiet", hidden=True)] = False,  # as for train; it has no bars
) -> None:
    """Assign new nodes to the clusters of a finished run."""
    with plain_errors():
        request = reading_request(context.params)
        from dcpfast.cli.predict import run  # only now, so that --help does not wait for torch

        run(run_dir, data, request, device or "auto", out, overwrite, repeating(context))


if __name__ == "__main__":
    command_line(predict)()
