"""`python -m dcpfast.train`: turns the command line into a Job."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Option
from typer.main import get_command

from dcpfast.cli import options, startup

if TYPE_CHECKING:
    from dcpfast.cli.job import Job

__all__: list[str] = []

# The options that set the estimator's parameter of the same name.
_SETTINGS = ("knn", "init", "epochs", "batch_size", "device", "backend", "precision")


def train(
    context: Context,
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="A table of nodes (CSV, Excel, Parquet), a list of links, an .h5ad, .npz, .npy, "
            ".mat, .mtx, .graphml or .gml file, a folder that holds one data set, or the name of "
            "a public one, such as cora or digits.",
        ),
    ] = "digits",
    edges: Annotated[
        str | None,
        Option(metavar="FILE", help="The links: a file, or the name of a matrix or sheet in DATA."),
    ] = None,
    id_column: options.Id = None,
    ignore: Annotated[
        list[str] | None, Option(metavar="COLUMN...", help="Columns that are not attributes.")
    ] = None,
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
    spatial: Annotated[
        bool,
        Option("--spatial", help="Find the domains of a tissue, from the positions of its cells."),
    ] = False,
    knn: Annotated[
        int | None, Option(help="Without links, link each node to this many nearest neighbors.")
    ] = None,
    method: Annotated[
        str,
        Option(
            help="auto, dcp-dec, scgc or scgc-star, or a baseline: kmeans, ae, dec, idec, gae, "
            "vgae, arga, daegc, sdcn, agcn or dfcn. Or your own class, as MODULE:CLASS or "
            "FILE.py:CLASS."
        ),
    ] = "auto",
    n_clusters: Annotated[
        str | None,
        Option(
            "-k",
            metavar="N|auto",
            help="The number of clusters. Default: that of the classes of --labels or of a data "
            "set's own labels, else auto. A column that you did not name never sets it.",
        ),
    ] = None,
    labels: Annotated[
        str | None,
        Option(metavar="COLUMN|FILE|FILE:COLUMN", help="True classes, to score the result with."),
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The paper's settings for a data set, such as acm.")
    ] = None,
    assignments: options.Assignments = None,
    init: Annotated[
        str | None,
        Option(help="How a paper's method starts: warm, from auto, or pretrain, as presets do."),
    ] = None,
    epochs: Annotated[int | None, Option(help="Epochs of training, after pretraining.")] = None,
    batch_size: Annotated[
        int | None,
        Option(help="The nodes in a step. Default: the whole graph, if that fits in memory."),
    ] = None,
    seed: Annotated[int | None, Option(help="The same seed repeats a run. Default: 0.")] = None,
    device: options.Device = None,
    backend: Annotated[
        str | None, Option(help="native (the default), or reference: plain dense torch.")
    ] = None,
    precision: Annotated[
        str | None,
        Option(
            help="For the dense layers in training: fp32 (the default), bf16, or tf32 on a GPU."
        ),
    ] = None,
    out: options.Out = None,
    export: options.Export = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on from the checkpoint in --out, with the same options.")
    ] = False,
    overwrite: options.Overwrite = False,
    no_report: options.NoReport = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress bars.")] = False,
) -> None:
    """Find the clusters in data that has attributes, links or both."""
    with startup.first_imports():
        job = _job(context, is_new=True)
        from dcpfast.cli.train import run  # only now, so that --help does not wait for torch

    run(job)


def job_of_command(command: str) -> "Job":
    """The job of a line that a run has recorded, in any version."""
    parser, words = get_command(options.command_line(train)), shlex.split(command)
    try:
        context = parser.make_context("train", words[3:])  # after "python -m dcpfast.train"
    except Exception as error:  # typer does not export the class of its usage errors
        raise ValueError(f"cannot read the run's command, {command}: {error}") from None
    return _job(context)


def _job(context: Any, is_new: bool = False) -> "Job":
    given = context.params
    k = given["n_clusters"]
    k = k and options.setting_value(k.lstrip("0") or k)  # 07 is 7
    flags = {key: given[key] for key in (*_SETTINGS, *options.NAMES)}
    flags |= {"n_clusters": k, "random_state": given["seed"], "spatial": given["spatial"] or None}
    settings = options.merged_settings(flags, given["assignments"])
    method = given["method"] if ":" in given["method"] else given["method"].lower()
    if is_new:
        startup.check_method(method, settings)
        startup.check_files(given["data"], given["edges"])
    exports, request = options.export_paths(given["export"]), options.reading_request(given)
    from dcpfast.cli.job import Job

    return Job(
        data=given["data"],
        request=request,
        method=method,
        preset=given["preset"],
        settings=settings,
        assignments=tuple(given["assignments"] or ()),
        out=None if given["out"] is None else Path(given["out"]),
        resume=given["resume"],
        overwrite=given["overwrite"],
        report=not given["no_report"],
        exports=exports,
        quiet=given["quiet"],
        command=options.command_to_repeat(context),
    )


if __name__ == "__main__":
    options.command_line(train)()
