from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import DCPDEC, SCGC, SCGCStar, ops
from dcpfast.baselines import SDCN
from dcpfast.core import devices
from dcpfast.core.workspace import Workspace
from dcpfast.training.batches import Loader
from dcpfast.training.kmeans import kmeans
from dcpfast.training.schedule import Schedule
from dcpfast.training.step import TrainStep
from tests.op_checks import assert_golden
from tests.support import batch_of, golden, links_of, method_of, planted


def dcp_dec(backend, n_attributes=13, form="code"):
    widths = {"hidden": 11, "graph_hidden": 9, "embedding_dim": 5}
    weights = {"alpha": 0.15, "beta": 0.25, "gamma": 0.7, "reconstruction_weight": 40}
    return method_of(DCPDEC(3, form=form, backend=backend, **widths, **weights), n_attributes)


def scgc(kind, backend, **settings):
    method = method_of(
        kind(3, hidden=(12, 12, 17), embedding_dim=5, backend=backend, **settings), 13
    )
    if method.star:
        del method.decoder
    return method


BUILD = {
    "dcp_dec": dcp_dec,
    "scgc": lambda backend: scgc(SCGC, backend, alpha=0.5, tau=0.5, hops=2),
    "scgc_star": lambda backend: scgc(SCGCStar, backend, alpha=4, tau=0.25, hops=3),
    "sdcn": lambda backend: method_of(
        SDCN(3, hidden=(12, 12, 17), embedding_dim=5, backend=backend), 13
    ),
}


def parameters(values, prefix):
    """The authors' weights or gradients, by our names and in our layout."""
    found = {
        key.removeprefix(prefix).replace("graph.", "graph_encoder."): torch.from_numpy(value)
        for key, value in values.items()
        if key.startswith(prefix)
    }
    found["encoder.0.weight"] = found["encoder.0.weight"].T
    return {
        name.removesuffix(".weight") if name.startswith("graph") else name: value
        for name, value in found.items()
    }


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", BUILD)
def test_losses_gradients_and_twenty_steps_match_the_authors_code(backend, name, dtype, container):
    values = golden(name)
    backend, device = backend
    graph = batch_of(
        container(values["x"].astype(dtype)), links_of(values["edges"], 61), device, backend
    )
    method = BUILD[name](backend).to(device, getattr(torch, dtype))
    trained = {key: p for key, p in method.named_parameters() if p.requires_grad}
    assert trained.keys() == parameters(values, "param.").keys()
    method.load_state_dict(parameters(values, "param."), strict=False)

    on_gpu = devices.is_gpu(device)
    workspace = Workspace("fp32", reuses_memory=not on_gpu) if backend == "native" else None
    with workspace.activated() if workspace else nullcontext():
        terms = method.terms(graph)
    assert {f"loss.{term}" for term in terms} == {key for key in values if key.startswith("loss.")}
    for term, (weight, value) in terms.items():
        assert weight == values[f"coefficient.{term}"]
        assert_golden(value, values[f"loss.{term}"], term)
    sum(weight * value for weight, value in terms.values()).backward()
    for key, want in parameters(values, "grad.").items():
        assert_golden(method.get_parameter(key).grad, want, key)

    method.zero_grad()
    del terms, value  # their autograd graph ties the parameters to this stream
    schedule = Schedule(20, 1e-3, n_init=1, cuda_graph=True)
    train_step = TrainStep(method.terms, [*trained.values()], Loader(graph), 1e-3, schedule)
    totals = torch.stack([train_step.step()[-1] for _ in range(20)])
    assert_golden(totals, values["total_by_step"], "total")


def test_the_paper_form_is_symmetric_with_a_sigmoid_decoder(backend):
    x, links, _ = planted()
    backend, device = backend
    method = dcp_dec(backend, x.shape[1], form="paper").to(device, torch.float64)
    got = method.terms(batch_of(x.astype(np.float64), 3 * links, device, backend))[
        "adjacency"
    ].value.cpu()

    a = torch.from_numpy(links.toarray())
    looped = 3 * a + torch.eye(len(a))
    smooth = looped / torch.outer(looped.sum(0), looped.sum(0)).sqrt()
    w1, w2 = (weight.cpu() for weight in method.graph_encoder)
    z = smooth @ (smooth @ torch.from_numpy(x).double() @ w1).relu() @ w2
    torch.testing.assert_close(got, ((z @ z.T).sigmoid() - a).square().mean())


@torch.no_grad()
def test_both_encoders_start_with_the_same_cluster_numbers():
    x, links, _ = planted()
    graph, method = batch_of(x, links), method_of(DCPDEC(3), x.shape[1])
    for shifts in ([0, 0], [1, 0], [2, 0]):  # however k-means numbers the autoencoder's clusters
        method.start(graph, lambda z, k, s=shifts: kmeans(z, k, 5, 0).roll(s.pop(0), dims=0))
        q_a = ops.student_t(method.encoder(graph), method.centers_a)
        q_g = ops.student_t(*method.read_out(graph))
        assert (q_a.argmax(dim=1) == q_g.argmax(dim=1)).float().mean() > 0.9
