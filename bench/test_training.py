"""Epochs and whole runs, through the estimators."""

from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest

from bench.measure import Peak, has_bf16
from dcpfast.estimators.catalog import METHODS
from dcpfast.io.read import read_dataset
from dcpfast.training.capture import WARM_UP_CALLS
from dcpfast.training.step import TrainStep
from tests.support import links_of, public_file, randn

pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters asked for")

NAMES = {"dcp-dec": "DCP-DEC", "scgc": "SCGC", "scgc-star": "SCGC*"}
CONTENDERS = {"dcpfast": {}, "bf16": {"precision": "bf16"}, "reference": {"backend": "reference"}}
EPOCHS = [
    *(f"dcp-dec_{graph}" for graph in ("cora", "citeseer", "acm", "usps")),
    *(f"{method}_{graph}" for method in ("scgc", "scgc-star") for graph in ("acm", "usps")),
]
GROWING = {"dcp-dec": {}, "scgc-star": {"tau": 0.25, "hops": 4}}


def on_public_graph(row, device, case, contender):
    """Return an estimator with the paper's preset, the attributes and the links."""
    method, graph = case.split("_")
    row["title"] = f"{NAMES[method]}, {graph}"
    if contender == "bf16" and not has_bf16(device):
        pytest.skip("the hardware has no bf16 instructions")
    data = read_dataset(public_file(f"data/{graph}.npz"))
    settings = {"n_clusters": int(data.labels.max()) + 1, "device": device, "random_state": 0}
    model = METHODS[method].from_preset(graph, **settings, **CONTENDERS[contender])
    return model, data.attributes, data.links


def time_epochs(timed, device, model, attributes, links):
    """Repeat the one step of a fit from inside it, so that every setting has its effect."""
    step, peak = TrainStep.step, Peak(device)

    def repeated(train_step):
        for _ in range(WARM_UP_CALLS + 1 if device.type == "cuda" else 1):
            losses = step(train_step)
        timed(partial(step, train_step), peak)
        return losses

    with patch.object(TrainStep, "step", autospec=True, side_effect=repeated) as steps:
        model.set_params(pretrain_epochs=0, n_init=1, epochs=1).fit(attributes, adjacency=links)
    assert steps.call_count == 1
    steps.reset_mock()  # it holds the networks


@pytest.mark.quick
@pytest.mark.parametrize("contender", CONTENDERS)
@pytest.mark.parametrize("case", EPOCHS)
def test_epoch(timed, row, device, case, contender):
    time_epochs(timed, device, *on_public_graph(row, device, case, contender))


@pytest.mark.parametrize("contender", ["dcpfast", "reference"])
@pytest.mark.parametrize("case", ["dcp-dec_cora", "scgc-star_acm"])
def test_run(benchmark, row, device, case, contender):
    model, attributes, links = on_public_graph(row, device, case, contender)
    peak, benchmark.group = Peak(device), f"run: {case}"
    # This is the same work on both backends, and no part of the papers' methods.
    with patch("dcpfast.estimators.base.quality"):
        benchmark.pedantic(lambda: model.fit(attributes, adjacency=links), rounds=1)
    if benchmark.enabled:
        row.update(model.seconds_, seconds=benchmark.stats["median"], megabytes=peak.megabytes())


@pytest.mark.parametrize(
    ("case", "n"), [*product(GROWING, [1_000, 20_000, 200_000]), ("dcp-dec", 1_000_000)]
)
def test_epoch_growth(timed, row, device, case, n):
    row["title"] = f"{NAMES[case]} epoch"
    links = links_of(np.random.default_rng(0).integers(n, size=(5 * n, 2)), n)
    model = METHODS[case](n_clusters=10, device=device, random_state=0, **GROWING[case])
    time_epochs(timed, device, model.set_params(init="pretrain"), randn(n, 64).numpy(), links)
