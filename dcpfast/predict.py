"""`python -m dcpfast.predict`: the options for assigning new nodes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from dcpfast.cli import options, startup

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
    method: Annotated[
        str | None,
        Option(metavar="MODULE:CLASS", help="The class, if the model is of your own method."),
    ] = None,
    id_column: options.Id = None,
    name: options.Name = None,
    compare: options.Compare = None,
    holds: options.Holds = None,
    sep: options.Sep = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
    header: options.Header = None,
    ends: options.Ends = None,
    weight: options.Weight = None,
    bipartite: options.Bipartite = None,
    layer: options.Layer = None,
    use_rep: options.UseRep = None,
    batch_key: options.BatchKey = None,
    device: options.Device = None,
    out: options.Out = None,
    export: options.Export = None,
    overwrite: options.Overwrite = False,
    no_report: options.NoReport = False,
    quiet: options.NoBars = False,
) -> None:
    """Assign new nodes to the clusters of a finished run."""
    startup.check_device(device := (device or "auto").lower())
    run_dir.stat()
    startup.check_files(data, edges)
    exports = options.export_paths(export)
    with startup.first_imports():
        request = options.reading_request(context.params)
        from dcpfast.cli.predict import Prediction, run  # so that --help does not wait for torch

    command = options.command_to_repeat(context)
    names = {key: context.params[key] for key in options.NAMES}
    places = out, overwrite, not no_report, exports
    run(Prediction(run_dir, method, data, request, names, device, *places, command))


if __name__ == "__main__":
    options.command_line(predict)()
