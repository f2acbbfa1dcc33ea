"""Times every case on both backends, and ends the run with a table of the ratios."""

from collections import defaultdict

import pytest
import torch

from bench.cases import hardware
from dcpfast.estimators.resources import choose_device
from dcpfast.methods.base import BACKENDS

_medians = defaultdict(dict)  # seconds, by case and backend


def pytest_addoption(parser):
    parser.addoption("--device", default="auto", help="Default: the GPU if there is one.")


def chosen_device(config):
    return choose_device(config.getoption("--device"), "native")


@pytest.fixture
def device(pytestconfig):
    return chosen_device(pytestconfig)


@pytest.fixture(params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture
def lib(backend):
    return BACKENDS[backend]


@pytest.fixture
def timed(benchmark, backend, device):
    """`timed(case, run)` times `run()`. A first call, which may build cached forms, is free."""

    def time(case, run):
        def to_the_end():
            run()
            torch.get_device_module(device).synchronize(device)

        benchmark.group = case
        to_the_end()
        benchmark(to_the_end)
        if benchmark.enabled:
            _medians[case][backend] = benchmark.stats["median"]

    return time


def pytest_terminal_summary(terminalreporter, config):
    pairs = {case: seconds for case, seconds in _medians.items() if len(seconds) == len(BACKENDS)}
    if not pairs:
        return
    terminalreporter.section(f"medians: {hardware(chosen_device(config))}")
    terminalreporter.line("| Case | dcpfast, ms | Reference, ms | Speed-up |\n|---|--:|--:|--:|")
    for case, seconds in pairs.items():
        native, reference = 1000 * seconds["native"], 1000 * seconds["reference"]
        terminalreporter.line(
            f"| {case} | {native:,.2f} | {reference:,.2f} | {reference / native:,.1f} |"
        )
