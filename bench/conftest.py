"""Gives each benchmark a row of figures, writes the rows to one file, and prints their tables."""

import json
from math import ceil
from pathlib import Path
from time import perf_counter

import pytest
import torch

from bench import report
from bench.measure import Peak, hardware, versions
from dcpfast.estimators.resources import choose_device

_rows = {}  # by test


def pytest_addoption(parser):
    parser.addoption("--device", default="auto", help="Default: the GPU if there is one.")
    parser.addoption(
        "--results",
        type=Path,
        help="Default: runs/bench.json if all cases ran and passed, else runs/bench-partial.json.",
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: compiles nothing, and takes seconds on a GPU")


def chosen_device(config):
    return choose_device(config.getoption("--device"), "native")


@pytest.fixture
def device(pytestconfig):
    return chosen_device(pytestconfig)


@pytest.fixture
def row(request):
    """The test's name and parameters identify its figures."""
    kind = request.node.originalname.removeprefix("test_")
    return _rows.setdefault(request.node.nodeid, {"kind": kind, **request.node.callspec.params})


@pytest.fixture
def timed(benchmark, device, row, pytestconfig):
    """`timed(run)` records the median seconds of `run()`, which must be warm, and its memory.

    The memory is that of one call, or all since `peak` was made.
    """

    def time(run, peak=None):
        def to_the_end():
            run()
            torch.get_device_module(device).synchronize(device)

        peak = peak or Peak(device)
        began = perf_counter()
        to_the_end()
        seconds, megabytes = perf_counter() - began, peak.megabytes()
        budget = float(pytestconfig.getoption("--benchmark-max-time"))
        at_least = min(5, ceil(8 / seconds))  # five, unless they are slow
        rounds = max(ceil(budget / seconds), at_least)
        benchmark.group = f"{row['kind']}: {row['case']}"
        benchmark.pedantic(to_the_end, rounds=rounds)
        if benchmark.enabled:
            stats = benchmark.stats
            row.update(seconds=stats["median"], least_seconds=stats["min"], rounds=rounds)
            row.update(megabytes=megabytes)

    return time


def _results(config, complete):
    device = chosen_device(config)
    machine = {"device": device.type, "hardware": hardware(device), "versions": versions()}
    return {"complete": complete, **machine, "rows": list(_rows.values())}


def _write(config, results):
    default = report.RESULTS if results["complete"] else report.RESULTS.with_stem("bench-partial")
    path = config.getoption("--results") or default
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=1) + "\n")
    return path


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    if call.when == "call" and item.nodeid in _rows:
        if call.excinfo and call.excinfo.errisinstance(pytest.skip.Exception):
            _rows[item.nodeid]["skipped"] = call.excinfo.value.msg
        _write(item.config, _results(item.config, False))  # so a stopped run leaves what it has
    return (yield)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if not _rows:
        return
    asked = [(config.invocation_params.dir / path).resolve() for path in config.args]
    narrowed = ("ignore", "ignore_glob", "lf", "benchmark_disable", "benchmark_skip")
    complete = (
        exitstatus == 0
        and asked == [Path(__file__).resolve().parent]
        and "deselected" not in terminalreporter.stats
        and not any(config.getoption(option, None) for option in narrowed)
    )
    results = _results(config, complete)
    path = _write(config, results)
    terminalreporter.section("figures")
    terminalreporter.line("\n\n".join(filter(None, report.blocks(results).values())))
    terminalreporter.line(f"\nThe results are in {path}")
