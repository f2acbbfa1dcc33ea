"""Each baseline's terms and gradients against its paper's equations in dense float64."""

from contextlib import nullcontext

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sklearn.decomposition import PCA
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from dcpfast.core import powers
from dcpfast.core.workspace import Workspace
from dcpfast.nn.components import Components
from tests.small_baselines import TRAINED, small
from tests.support import awkward_adj, batch_of, block_model, golden, links_of, method_of

N = 61
LINKS = links_of(golden("sdcn")["edges"], N)  # with a hub and an isolated node
VALUES = golden("sdcn")["x"] * (golden("sdcn")["x"] > 0.5)
X, EYE = torch.from_numpy(VALUES), torch.eye(N, dtype=torch.float64)
LOOPED = torch.from_numpy(LINKS.toarray()) + EYE
ROW = LOOPED / LOOPED.sum(1, keepdim=True)
SYMMETRIC = LOOPED / torch.outer(LOOPED.sum(0), LOOPED.sum(0)).sqrt()


def layers(h, modules, activation=F.relu):
    outputs = []
    for module in modules:
        weight, bias, _ = module.layer()
        outputs.append((activation(outputs[-1]) if outputs else h) @ weight + bias)
    return [*map(activation, outputs[:-1]), outputs[-1]]


def student(z, centers):
    return F.normalize(1 / (1 + (z[:, None] - centers).square().sum(2)), p=1)


def kl(q, log_other=None):
    p = F.normalize(q**2 / q.sum(0), p=1).detach()
    return (p * (p.log() - (q.log() if log_other is None else log_other))).sum() / N


def ae(m):
    return F.mse_loss(layers(layers(X, m.encoder)[-1], m.decoder)[-1], X)


def dec(m):
    return kl(student(layers(X, m.encoder)[-1], m.centers))


def agcn(m):
    def shares(linear, *parts):
        return F.normalize(
            F.leaky_relu(torch.cat(parts, 1) @ linear.weight + linear.bias).softmax(1)
        )

    *hs, z = layers(X, m.encoder)
    zs = [(ROW @ X @ m.graph_encoder[0]).relu()]
    for at, h in enumerate(hs):
        s = shares(m.attention[at], h, zs[-1])
        zs.append((ROW @ (s[:, [0]] * zs[-1] + s[:, [1]] * h) @ m.graph_encoder[at + 1]).relu())
    s = shares(m.attention[-1], *zs, z)
    joined = torch.cat([s[:, [at]] * part for at, part in enumerate([*zs, z])], 1)
    log_y = (ROW @ joined @ m.graph_encoder[-1]).log_softmax(1)
    return ae(m) + 0.1 * dec(m) + 0.01 * kl(student(z, m.centers), log_y)


def graph_code(m):
    return SYMMETRIC @ (SYMMETRIC @ X @ m.graph_encoder[0]).relu() @ m.graph_encoder[1]


def balanced(z):
    s = z @ z.T
    return (F.softplus(-s)[LOOPED > 0].mean() + F.softplus(s)[LOOPED == 0].mean()) / 2


def vgae(m):
    mean, log_spread = graph_code(m).chunk(2, 1)
    normal = torch.distributions.Normal
    prior = torch.distributions.kl_divergence(normal(mean, log_spread.exp()), normal(0, 1))
    return balanced(mean + log_spread.exp() * m.noise) + prior.sum() / N**2


def arga(m):
    z = graph_code(m)
    real, fake = (layers(h, m.discriminator)[-1].sigmoid() for h in (m.noise, z.detach()))
    m.discriminator.requires_grad_(False)
    fooling = -layers(z, m.discriminator)[-1].sigmoid().log().mean()
    m.discriminator.requires_grad_(True)
    return balanced(z) - real.log().mean() - (1 - fake).log().mean() + fooling


def daegc(m):
    h = X
    for layer in m.layers:
        h = h @ layer.weight
        scores = h @ layer.scorers[:, [0]] + (h @ layer.scorers[:, [1]]).T
        weights = LOOPED * F.leaky_relu((ROW + ROW @ ROW) / 2 * scores, 0.2).exp()
        h = F.elu(F.normalize(weights, p=1) @ h)
    z = F.normalize(h)
    return F.binary_cross_entropy((z @ z.T).sigmoid(), LOOPED) + 10 * kl(student(z, m.centers))


def dfcn(m):
    def leaky(h):
        return F.leaky_relu(h, 0.2)

    x, (share, weight) = (X - X.mean(0)) @ m.components.axes, m.fusion
    z_a = layers(x, m.encoder_a, leaky)[-1]
    z_g = ROW @ ROW @ (x @ m.encoder_g[0]).tanh() @ m.encoder_g[1]
    z = ROW @ (share * z_a + (1 - share) * z_g)
    z = z + weight * (z @ z.T).softmax(1) @ z
    decoded = ROW @ (ROW @ (z @ m.decoder_g[0]).tanh() @ m.decoder_g[1]).tanh()
    qs = [student(code, m.centers) for code in (z, z_a, z_g)]
    return (
        F.mse_loss(layers(z, m.decoder_a, leaky)[-1], x)
        + F.mse_loss(decoded, ROW @ x)
        + 0.1 * F.mse_loss((z_g @ z_g.T).sigmoid() + (decoded @ decoded.T).sigmoid(), ROW)
        + 10 * kl(qs[0], sum(q.log() for q in qs) / 3)
    )


FORMULAS = {
    "ae": ae,
    "dec": dec,
    "idec": lambda m: ae(m) + 0.1 * dec(m),
    "gae": lambda m: balanced(graph_code(m)),
    "vgae": vgae,
    "arga": arga,
    "daegc": daegc,
    "agcn": agcn,
    "dfcn": dfcn,
}


def started(name, batch):
    method = method_of(small(name), batch.x.shape[1]).to(batch.graph.dtype)
    method.prepare(batch)
    with torch.no_grad():
        method.start(batch, lambda z, k: z[:k] + 0.1)
        if name == "dfcn":  # where it starts, neither the attention nor the share's side would show
            method.fusion.copy_(torch.tensor([0.3, 0.7]))
    return method, [parameter for parameter in method.parameters() if parameter.requires_grad]


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("backend", ["native", "reference"])
@pytest.mark.parametrize("name", FORMULAS)
def test_the_loss_and_its_gradient_are_the_papers(name, backend, container):
    batch = batch_of(container(VALUES), LINKS, backend=backend)
    method, parameters = started(name, batch)
    with Workspace("fp32", True).activated() if backend == "native" else nullcontext():
        total = sum(weight * value for weight, value in method.terms(batch).values())
        got = total, *torch.autograd.grad(total, parameters)
    total = FORMULAS[name](method)
    want = total, *torch.autograd.grad(total, parameters)
    torch.testing.assert_close(got, want, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize(("backend", "is_linear"), [("native", True), ("reference", False)])
@pytest.mark.parametrize("name", TRAINED)
def test_only_the_reference_makes_arrays_of_all_pairs(name, backend, is_linear):
    sizes = []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            tensors = (x for x in tree_leaves(result) if isinstance(x, torch.Tensor))
            sizes.extend(x.numel() for x in tensors if not x.is_sparse)
            return result

    batch = batch_of(*block_model(400)[:2], backend=backend)
    method, parameters = started(name, batch)
    with Sizes():
        torch.autograd.grad([term.value for term in method.terms(batch).values()], parameters)
    has_pairs = name in ("gae", "vgae", "arga", "daegc", "dfcn") and not is_linear
    assert (max(sizes) > 400**2 / 4) == has_pairs


def test_proximity_is_the_same_in_small_blocks(monkeypatch):
    monkeypatch.setattr(powers, "_BLOCK_ENTRIES", 1)
    b = awkward_adj(40).to_scipy()
    want = (b + b @ b).toarray() / 2 * (b.toarray() > 0)
    np.testing.assert_allclose(powers.proximity(b).toarray(), want)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array], ids=["dense", "sparse"])
def test_components_are_the_principal_ones(container):
    batch, components = batch_of(container(VALUES.copy())), Components(13, 4).double()
    components.fit(batch)
    got, want = components(batch).numpy(), PCA(4, svd_solver="full").fit_transform(VALUES)
    np.testing.assert_allclose(got @ got.T, want @ want.T, atol=1e-6)
    np.testing.assert_array_equal(batch.dense_x, VALUES)
