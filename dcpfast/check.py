"""`python -m dcpfast.check`."""

from typing import Annotated

import typer

from dcpfast.cli.options import command_line

__all__: list[str] = []


def check(
    device: Annotated[
        str | None,
        typer.Option(help="cpu, cuda or cuda:N. Default: the CPU, and the GPU if there is one."),
    ] = None,
) -> None:
    """Say which kernels were built, and compare each with its reference on this machine."""
    from dcpfast.cli.check import run  # only now, so that --help does not wait for torch

    agree = run(device and device.lower())
    raise typer.Exit(0 if agree else 1)


if __name__ == "__main__":
    command_line(check)()
