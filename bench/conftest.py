"""Times every case on both backends, and ends the run with a table of the ratios."""

from collections import defaultdict

import pytest
import torch

from dcpfast import _native
from dcpfast.methods.base import BACKENDS

_medians = defaultdict(dict)  # seconds, by case and backend


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def lib(backend):
    return BACKENDS[backend]


@pytest.fixture
def timed(benchmark, backend):
    """`timed(case, run)` times `run()`. A first call, which may build cached forms, is free."""

    def time(case, run):
        benchmark.group = case
        run()
        benchmark(run)
        if benchmark.enabled:
            _medians[case][backend] = benchmark.stats["median"]

    return time


def pytest_terminal_summary(terminalreporter):
    pairs = {case: seconds for case, seconds in _medians.items() if len(seconds) == len(BACKENDS)}
    if not pairs:
        return
    terminalreporter.section(
        f"medians: {_native.instruction_set}, {torch.get_num_threads()} threads"
    )
    terminalreporter.line("| Case | dcpfast, ms | Reference, ms | Speed-up |\n|---|--:|--:|--:|")
    for case, seconds in pairs.items():
        native, reference = 1000 * seconds["native"], 1000 * seconds["reference"]
        terminalreporter.line(
            f"| {case} | {native:,.2f} | {reference:,.2f} | {reference / native:,.1f} |"
        )
