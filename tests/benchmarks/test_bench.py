"""The benchmarks take too long for the suite, but must not fall behind the package."""

import importlib

import numpy as np
import pytest

from bench import synthetic


@pytest.mark.parametrize("name", ["accuracy", "cells", "commands", "reading", "targets"])
def test_a_script_imports(name):
    assert f"python -m bench.{name}" in importlib.import_module(f"bench.{name}").__doc__


def test_the_planted_graph_is_as_its_page_says():
    with np.load(synthetic.planted(4000)) as arrays:
        x, (sources, targets), classes = arrays["x"], arrays["edge_index"], arrays["y"]
    means = np.array([x[classes == c].mean(axis=0) for c in range(20)])
    assert (x.shape, len(sources)) == ((4000, 64), 40_000)
    assert np.mean(classes[sources] != classes[targets]) == pytest.approx(0.3 * 19 / 20, abs=0.01)
    assert (means.std(), (x - means[classes]).std()) == pytest.approx((0.28, 1), abs=0.02)
