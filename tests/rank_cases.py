"""Steps and fits on some ranks. Each returns the same figures for any number of ranks."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from sklearn.base import clone

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar
from dcpfast.auto.network import AutoNetwork
from dcpfast.cli.resuming import checksum_of
from dcpfast.core import mapped, powers
from dcpfast.ops import _influence, _routes
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.training.batches import Loader
from dcpfast.training.context import FitContext
from dcpfast.training.schedule import Schedule
from dcpfast.training.step import TrainStep
from tests.peak_memory import megabytes
from tests.support import awkward_links, batch_of, block_model, method_of, planted, randn, rewired

N = 150
CUTS = {1: [0, N], 2: [0, 41, N], 3: [0, 97, 98, N]}
WORDS, LINKS, _ = planted(N)
DENSE, _, _ = block_model(N, k=3, signal=1, f=20)
NOISE = np.random.default_rng(0).standard_normal((N, 20), np.float32)
SMALL = {"hidden": 40, "epochs": 3, "n_init": 2, "random_state": 0, "device": "cpu"}
PAPER = SMALL | {"embedding_dim": 4, "pretrain_epochs": 1, "pretrain_batch_size": 64}
DCP = PAPER | {"graph_hidden": 40}


def own_rows(comm, x, links):
    own = slice(*CUTS[comm.size][comm.rank : comm.rank + 2])
    return [None if matrix is None else matrix[own] for matrix in (x, links)]


def auto_network(n_attributes):
    return AutoNetwork(randn(n_attributes, 6), [40], 0.25, 2, torch.Generator().manual_seed(0))


def one_step(comm, build, x, changes=()):
    """The losses and the gradients that Adam is given, at random weights and centers."""
    generator, found = torch.Generator().manual_seed(1), {}
    method = build(x.shape[1])
    parameters = {name: p for name, p in method.named_parameters() if p.requires_grad}
    for name, parameter in parameters.items():
        if not parameter.any():
            parameter.data.normal_(std=0.3, generator=generator)
        if getattr(method, "star", False) and "decoder" in name:
            parameter.requires_grad_(False)
    parameters = {name: p for name, p in parameters.items() if p.requires_grad}
    graph = batch_of(*own_rows(comm, as_attributes(x), awkward_links(N)), comm=comm)
    train_step = TrainStep(
        method.terms, [*parameters.values()], Loader(graph), 1, Schedule(1, 1, 1)
    )
    train_step.adam.step = lambda grads: found.update(
        zip(parameters, (grad.numpy().copy() for grad in grads.values()), strict=True)
    )
    with ExitStack() as patches:
        for change in changes:
            patches.enter_context(patch.object(*change))
        train_step.step()
        losses = train_step.step().numpy()  # with the forms that the first has kept
    return found | {
        f"loss {name}": loss for name, loss in zip(train_step.names, losses, strict=True)
    }


def whole_fit(comm, model, x, links):
    x, links = own_rows(comm, np.zeros((N, 0)) if x is None else x, links)
    model = clone(model).fit_prepared(Prepared(None, x, links), FitContext(comm))
    if comm.rank:
        return {}
    given = {"adjacency": model.adjacency_} if x.shape[1] == 0 else {}
    new = model.predict_proba(None if given else np.ones((2, x.shape[1])), **given)
    signals = getattr(model, "signals_", {})
    return {
        "clusters": model.labels_[:, None] == model.labels_,
        "confidence": model.confidence_,
        "links": model.adjacency_.toarray(),
        "new nodes": np.sort(new),
        "used": [*map(ord, signals.get("used", "."))],
        **{name: value for name, value in signals.items() if isinstance(value, float)},
        **{f"loss {name}": values for name, values in model.history_.items()},
        **model.quality_,
    }


def checksums(comm):
    sums = [checksum_of(matrix, comm) for matrix in own_rows(comm, DENSE, awkward_links(N))]
    return {"checksums": [*map(ord, "".join(sums))]}


def gathers(comm, device="cpu"):
    """Of three ranks, one has no rows."""
    wanted = torch.arange(14.0, device=device).view(-1, 2)
    own = wanted.tensor_split([2, 2])[comm.rank]
    assert torch.equal(comm.all_gather(own), wanted)
    first = comm.all_gather(own[:, 1], everywhere=False)
    assert torch.equal(first, (own if comm.rank else wanted)[:, 1])
    assert torch.equal(comm.gather_rows(own, np.array([0, 5])), wanted[[0, 5]])


def growth_of_a_gather(comm):
    """What it adds to the peak memory, over the size of its result."""
    gathers(comm)
    own = torch.ones(2**22 + comm.rank)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, whole = megabytes("VmRSS"), comm.all_gather(own)
    return (megabytes("VmHWM") - before) * 1e6 / whole.nbytes


def step(model, x, *changes):
    build = model if callable(model) else partial(method_of, model)
    return partial(one_step, build=build, x=x, changes=changes)


def fit(model, x, links):
    return partial(whole_fit, model=model, x=x, links=links)


def costs(**units):
    return _routes, "_CPU", _routes._CPU._replace(**units)


IN_PIECES = [(mapped, "_BLOCK", 100), (powers, "_BLOCK_ENTRIES", 6000)]
NO_ROOM = _influence, "_ENTRIES", 2000
STEPS = {
    "auto": step(auto_network, DENSE),
    "dcp-dec": step(DCPDEC(**DCP), DENSE),
    "dcp-dec on words": step(DCPDEC(**DCP | {"graph_hidden": (40, 9)}), WORDS),
    "dcp-dec, the paper's form": step(DCPDEC(**DCP, form="paper"), WORDS, *IN_PIECES),
    "scgc": step(SCGC(**PAPER), WORDS),
    "scgc by moments": step(SCGC(**PAPER), DENSE, costs(monomial=0)),
    "scgc at a large tau": step(SCGC(**PAPER, tau=50), DENSE),
    "scgc-star": step(SCGCStar(**PAPER), DENSE),
    "scgc-star over three hops": step(SCGCStar(**PAPER, hops=3), WORDS, *IN_PIECES),
    "scgc-star with no room for G": step(
        SCGCStar(**PAPER, hops=3), DENSE, NO_ROOM, costs(band=np.inf), *IN_PIECES
    ),
    "scgc-star with numerators by moments": step(
        SCGCStar(**PAPER, hops=3), DENSE, NO_ROOM, costs(walk=np.inf)
    ),
}
FITS = {
    "auto": fit(GraphClustering(3, **SMALL), WORDS, LINKS),
    "auto with weights": fit(GraphClustering(3, **SMALL), DENSE, LINKS + awkward_links(N)),
    "auto counts": fit(GraphClustering(**SMALL, max_clusters=4), DENSE[:, :3], LINKS),
    "auto without links": fit(GraphClustering(3, **SMALL), DENSE, None),
    "auto on links alone": fit(GraphClustering(3, **SMALL), None, LINKS),
    "auto on noise": fit(GraphClustering(3, **SMALL), NOISE, LINKS),
    "auto on random links": fit(GraphClustering(3, **SMALL), DENSE, rewired(LINKS)),
    "auto in batches": fit(GraphClustering(3, **SMALL, batch_size=N // 2), DENSE, LINKS),
    "dcp-dec": fit(DCPDEC(3, **DCP), WORDS, LINKS),
    "dcp-dec without links": fit(DCPDEC(3, **DCP, readout="kmeans-zg"), DENSE, None),
    "dcp-dec in batches": fit(DCPDEC(3, **DCP, batch_size=N // 2), DENSE, LINKS),
    "scgc, pretrain": fit(SCGC(3, **PAPER, init="pretrain"), DENSE, LINKS),
    "scgc, uniform": fit(SCGC(3, **PAPER, batch_size=N // 2, sampling="uniform"), WORDS, LINKS),
    "scgc-star": fit(SCGCStar(3, **PAPER), WORDS, LINKS),
    "checksums": checksums,
}


def figures(comm, kind, name):
    return {"step": STEPS, "fit": FITS}[kind][name](comm)
