"""`python -m dcpfast.train`: turns the command line into a Job."""

import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dcpfast.commands import command_line, plain_errors

__all__: list[str] = []


def train(
    data: Annotated[
        str,
        Argument(
            metavar="DATA",
            help="An .npz archive; NAME.txt, with NAME_graph.txt and NAME_label.txt beside it if "
            "you have them; a folder that holds one of these; or 'digits'.",
        ),
    ] = "digits",
    edges: Annotated[
        str | None,
        Option(metavar="FILE", help="Links, a pair of nodes per line; or a matrix in the archive."),
    ] = None,
    knn: Annotated[
        int | None, Option(help="Without links, link each node to this many nearest neighbors.")
    ] = None,
    method: Annotated[str, Option(help="auto, dcp-dec, scgc or scgc-star.")] = "auto",
    n_clusters: Annotated[
        str | None,
        Option(
            "-k",
            metavar="N|auto",
            help="The number of clusters. Default: that of the label classes, else auto.",
        ),
    ] = None,
    labels: Annotated[
        Path | None, Option(metavar="FILE", help="True classes, to score the result with.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The paper's settings for a data set, such as acm.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Any estimator parameter. May be repeated."),
    ] = None,
    init: Annotated[
        str | None,
        Option(help="How a paper's method starts: pretrain (the default), or warm: from auto."),
    ] = None,
    epochs: Annotated[int | None, Option(help="Epochs of training, after pretraining.")] = None,
    seed: Annotated[int | None, Option(help="The same seed repeats a run. Default: 0.")] = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda or cuda:N. Default: the GPU if there is one.")
    ] = None,
    backend: Annotated[
        str | None, Option(help="native (the default), or reference: plain dense torch.")
    ] = None,
    precision: Annotated[
        str | None, Option(help="fp32 (the default), or bf16 for the dense layers in training.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the results. Default: a new folder in runs/.")
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the results that are in --out.")
    ] = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress bars.")] = False,
) -> None:
    """Find the clusters in data that has attributes, links or both."""
    flags = {
        "knn": knn,
        "n_clusters": None if n_clusters is None else _value(n_clusters.lstrip("0") or n_clusters),
        "init": init and init.lower(),
        "epochs": epochs,
        "random_state": seed,
        "device": device,
        "backend": backend and backend.lower(),
        "precision": precision and precision.lower(),
    }
    with plain_errors():
        settings = _merge(flags, assignments or [])
        from dcpfast.job import Job, run  # only now, so that --help does not wait for torch

        run(Job(data, edges, labels, method.lower(), preset, settings, out, overwrite, quiet))


def _merge(flags: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    settings = {name: value for name, value in flags.items() if value is not None}
    for assignment in assignments:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not (name and equals):
            raise ValueError(f"--set takes NAME=VALUE, got {assignment!r}")
        name, value = name.lower().replace("-", "_"), _value(text)
        if settings.setdefault(name, value) != value:
            raise ValueError(f"{name} is set twice, to {settings[name]!r} and to {value!r}")
    return settings


def _value(text: str) -> Any:
    try:
        value = ast.literal_eval(text.capitalize())  # so that "true" is True
    except (ValueError, SyntaxError, TypeError):
        value = text
    return value.lower() if isinstance(value, str) else value


if __name__ == "__main__":
    command_line(train)()
