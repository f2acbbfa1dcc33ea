"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn


@contextmanager
def epoch_bar(title: str, done: int, epochs: int, show: bool) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each epoch's loss."""
    if not show or done >= epochs:
        yield lambda loss: None
        return
    with Progress(
        "{task.description:<29}",
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
        "{task.fields[loss]}",
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=epochs, completed=done, loss="")
        yield lambda loss: bar.update(task, advance=1, loss=f"loss {loss:.4g}")
