"""`python -m dcpfast.reproduce`: the options for running the papers' experiments."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dcpfast.cli import options

__all__: list[str] = []

_MOST_SEEDS, _LARGEST_SEED = 1000, 2**32 - 1


def reproduce(
    datasets: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...",
            help="Such as cora acm, and lfr for the generated graphs. Default: the papers'.",
        ),
    ] = None,
    methods: Annotated[
        list[str] | None, Option(metavar="NAME...", help="Those of train. Default: all.")
    ] = None,
    seeds: Annotated[
        list[str] | None,
        Option(metavar="N|SEED...", help="How many, from 0 on, or a list of them. Default: 3."),
    ] = None,
    studies: Annotated[
        list[str] | None,
        Option(
            metavar="NAME...",
            help="Of real, times, costs, curves, maps, ablation, lfr, layers and sweeps. "
            "Default: all.",
        ),
    ] = None,
    quick: Annotated[
        bool,
        Option("--quick", help="A few epochs and one seed, on data that needs no download."),
    ] = False,
    assignments: options.Assignments = None,
    device: options.Device = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="Runs that have a result there are not done again. Default: runs/reproduction, "
            "or runs/reproduction-quick.",
        ),
    ] = None,
    quiet: Annotated[bool, Option("--quiet", help="Do not list the runs as they end.")] = False,
) -> None:
    """Run the two papers' experiments, and write their tables and figures."""
    settings = options.merged_settings({"device": device}, assignments)
    numbers = _seeds(seeds or [])
    from dcpfast.experiments.plan import Selection  # only now, so --help does not wait for torch
    from dcpfast.experiments.runner import run_studies

    chosen = Selection(_names(datasets), _names(methods), _names(studies), numbers, settings, quick)
    default_out = Path("runs", "reproduction-quick" if quick else "reproduction")
    run_studies(chosen, out or default_out, quiet)


def _names(words: list[str] | None) -> list[str]:
    return " ".join(words or []).lower().replace(",", " ").split()


def _seeds(words: list[str]) -> list[int]:
    """A lone number is a count, unless it is 0 or a comma follows it."""
    for name in (names := _names(words)):
        if not name.isdecimal() or int(name) > _LARGEST_SEED:
            raise ValueError(f"--seeds takes whole numbers from 0 to {_LARGEST_SEED}, got {name!r}")
    if len(names) != 1 or "," in words[0]:
        return list(dict.fromkeys(map(int, names)))
    if (count := int(names[0])) > _MOST_SEEDS:
        raise ValueError(
            f"--seeds {count} is more than {_MOST_SEEDS} seeds. For that one seed, add a comma"
        )
    return list(range(max(count, 1)))


if __name__ == "__main__":
    options.command_line(reproduce)()
