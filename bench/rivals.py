"""The kernels' algebra in plain torch and in KeOps, each as fast as we know how to write it.

A rival is built from an op's arguments, with whatever can be prepared once, and is then called with
the same arguments. `jit` compiles its dense parts: torch cannot compile a sparse product.
"""

from collections import Counter
from functools import partial
from itertools import combinations_with_replacement
from math import exp, factorial, prod
from operator import add

import numpy as np
import torch
from torch.nn.functional import normalize, softplus

from bench.measure import forward_and_backward, relative_error
from dcpfast import ops, reference

MOMENTS_TOLERANCE = 2e-5  # of the gradient, against float64


class _Computed(torch.autograd.Function):
    """`forward(*inputs)` gives a value, and the function that takes its gradient back to them."""

    @staticmethod
    def forward(ctx, forward, *inputs):
        value, ctx.back = forward(*(x.detach() for x in inputs))
        return value

    @staticmethod
    def backward(ctx, grad):
        grads = ctx.back(grad)
        return (None, *grads) if isinstance(grads, tuple) else (None, grads)


def _csr(matrix, device):
    matrix = matrix.tocsr().sorted_indices()
    offsets, columns = (part.astype(np.int32) for part in (matrix.indptr, matrix.indices))
    values = matrix.data.astype(np.float32)
    return torch.sparse_csr_tensor(
        offsets, columns, values, matrix.shape, device=device, check_invariants=True
    )


def _links(adj):
    """Return the rows, columns and weights of the entries."""
    coo = adj.to_scipy().tocoo()
    parts = coo.row.astype(np.int64), coo.col.astype(np.int64), coo.data.astype(np.float32)
    return (torch.from_numpy(part).to(adj.device) for part in parts)


def _dots(z, rows, columns):
    return (z.index_select(0, rows) * z.index_select(0, columns)).sum(dim=1)


def _over_tiles(tile, x, width):
    """Sum by row over all pairs of rows of x, with each pair of blocks visited once.

    `tile(x_i, x_j)` gives `width` sums for each of its rows, and as many for each of its columns.
    """
    size = 4096 if x.is_cuda else 464  # a tile fills a GPU, or stays in a CPU's cache
    totals = x.new_zeros(len(x), width)
    blocks = zip(x.split(size), totals.split(size), strict=True)
    for (x_i, total_i), (x_j, total_j) in combinations_with_replacement(blocks, 2):
        by_row, by_column = tile(x_i, x_j)
        total_i += by_row
        if x_j is not x_i:
            total_j += by_column
    return totals


def csr_product(adj, *_):
    """Like ours it is given the transpose, which torch would make on each call."""
    matrix, transpose = (_csr(m, adj.device) for m in (adj.to_scipy(), adj.to_scipy().T))
    return lambda _, x: _Computed.apply(lambda x: (matrix @ x, lambda grad: transpose @ grad), x)


def csr_sampled_product(adj, *_):
    """torch's CSR and sampled products. It too is given the transpose's places and their order."""
    matrix, transpose = (_csr(m, adj.device) for m in (adj.to_scipy(), adj.to_scipy().T))
    order = adj.indices()[1].argsort(stable=True).int()

    def filled(places, values):
        parts = places.crow_indices(), places.col_indices(), values, places.shape
        return torch.sparse_csr_tensor(*parts, check_invariants=False)

    def forward(x, values):
        def back(grad):
            by_values = torch.sparse.sampled_addmm(matrix, grad, x.T, beta=0).values()
            return filled(transpose, values.index_select(0, order)) @ grad, by_values

        return filled(matrix, values) @ x, back

    return lambda _, x, values: _Computed.apply(forward, x, values)


def gram_identity(z, adj):
    matrix, pairs = adj.to_scipy(), len(z) ** 2
    both_ways, squares = _csr(matrix + matrix.T, adj.device), float(np.square(matrix.data).sum())

    def forward(z):
        gram, linked = z.T @ z, both_ways @ z
        total = gram.square().sum() - torch.dot(z.flatten(), linked.flatten()) + squares
        gradient = linked.addmm_(z, gram, beta=-2 / pairs, alpha=4 / pairs)
        return total / pairs, lambda grad: grad * gradient

    return lambda z, _: _Computed.apply(forward, z)


def _sigmoid_mse(adj, sweep, jit):
    """`sweep(z)` gives each row's sum of s^2, and beside it that of s^2 (1 - s) z_j."""
    rows, columns, weights = _links(adj)

    def unlinked(z):
        sums = sweep(z)
        return sums[:, 0].sum(), lambda grad: 4 * grad * sums[:, 1:]

    @jit
    def correction(z):
        return (weights * (weights - 2 * _dots(z, rows, columns).sigmoid())).sum()

    return lambda z, _: (_Computed.apply(unlinked, z) + correction(z)) / len(z) ** 2


def sigmoid_tiles(z, adj, jit):
    @jit
    def tile(z_i, z_j):
        s = (z_i @ z_j.T).sigmoid_()
        squares = s * s
        by_row, by_column = squares.sum(dim=1, keepdim=True), squares.sum(dim=0)[:, None]
        slopes = squares.addcmul_(squares, s, value=-1)
        return torch.cat([by_row, slopes @ z_j], 1), torch.cat([by_column, slopes.T @ z_i], 1)

    return _sigmoid_mse(adj, lambda z: _over_tiles(tile, z, 1 + z.shape[1]), jit)


def cross_entropy_tiles(z, adj, jit, pos_weight):
    rows, columns, weights = _links(adj)

    @jit
    def tile(z_i, z_j):
        s = z_i @ z_j.T
        costs = softplus(s)
        by_row, by_column = costs.sum(dim=1, keepdim=True), costs.sum(dim=0)[:, None]
        slopes = s.sigmoid_()
        return torch.cat([by_row, slopes @ z_j], 1), torch.cat([by_column, slopes.T @ z_i], 1)

    def unlinked(z):
        sums = _over_tiles(tile, z, 1 + z.shape[1])
        return sums[:, 0].sum(), lambda grad: 2 * grad * sums[:, 1:]

    @jit
    def correction(z):
        s = _dots(z, rows, columns)
        return (weights * (pos_weight * softplus(-s) - softplus(s))).sum()

    return lambda z, _: (_Computed.apply(unlinked, z) + correction(z)) / len(z) ** 2


def dual_tiles(z, w, adj, jit):
    rows, columns, weights = _links(adj)
    widths = [z.shape[1], w.shape[1]]

    @jit
    def tile(x_i, x_j):
        (z_i, w_i), (z_j, w_j) = x_i.split(widths, dim=1), x_j.split(widths, dim=1)
        s, t = (z_i @ z_j.T).sigmoid_(), (w_i @ w_j.T).sigmoid_()
        both = s + t
        by_s, by_t = (p.addcmul_(p, p, value=-1).mul_(both) for p in (s, t))
        squares = both.square_()
        by_row = [squares.sum(dim=1, keepdim=True), by_s @ z_j, by_t @ w_j]
        by_column = [squares.sum(dim=0)[:, None], by_s.T @ z_i, by_t.T @ w_i]
        return torch.cat(by_row, 1), torch.cat(by_column, 1)

    def unlinked(z, w):
        sums = _over_tiles(tile, torch.cat([z, w], 1), 1 + sum(widths))
        return sums[:, 0].sum(), lambda grad: (4 * grad * sums[:, 1:]).split(widths, dim=1)

    @jit
    def correction(z, w):
        both = _dots(z, rows, columns).sigmoid() + _dots(w, rows, columns).sigmoid()
        return (weights * (weights - 2 * both)).sum()

    return lambda z, w, _: (_Computed.apply(unlinked, z, w) + correction(z, w)) / len(z) ** 2


def _row_sums(formula):
    """KeOps's default scheme sums in blocks, which keeps a compiler from vectorizing."""
    return formula.sum(dim=1, sum_scheme="direct_sum")


def _joined(join, parts):
    """As a balanced tree, since KeOps is slow to build a deep formula."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return join(_joined(join, parts[:half]), _joined(join, parts[half:]))


def _lazy_dots(x, keops):
    """Return x_i . x_j and x_j. A CPU gets a variable per coordinate, or it would not vectorize."""
    if x.is_cuda:
        return keops.Vi(x) | keops.Vj(x), keops.Vj(x)
    columns = x.T.contiguous()[:, :, None]
    x_j = [keops.Vj(column) for column in columns]
    products = [keops.Vi(column) * other for column, other in zip(columns, x_j, strict=True)]
    return _joined(add, products), _joined(keops.LazyTensor.concat, x_j)


def sigmoid_keops(z, adj, keops):
    def sweep(z):
        dots, z_j = _lazy_dots(z, keops)
        s = 1 / (1 + (-dots).exp())
        return _row_sums(s.square().concat((s.square() * (1 - s)) * z_j))

    return _sigmoid_mse(adj, sweep, lambda function: function)


def _contrast(numerators, denominators, reduction="mean"):
    def loss(z, _, *learned_tau):
        u = normalize(z)
        logs = torch.log(numerators(u, *learned_tau) / denominators(u, *learned_tau) + 1e-8)
        return -(logs.mean() if reduction == "mean" else logs)

    return loss


def _linked_sums(adj, tau):
    rows, columns, weights = _links(adj)
    scales = tau * (rows != columns)

    def numerators(u, learned_tau=None):
        factors = scales if learned_tau is None else scales * (learned_tau / tau)
        terms = weights * (factors * _dots(u, rows, columns)).exp()
        return u.new_zeros(len(u)).index_add(0, rows, terms)

    return numerators


def _swept_sums(tau, sums, slopes):
    """`sums(u)` sums e = exp(tau u_i . u_j) by row, and `slopes(u, g)` sums (g_i + g_j) e u_j."""

    def forward(u):
        return sums(u) + (1 - exp(tau)), lambda grad: tau * slopes(u, grad.contiguous())

    return lambda u: _Computed.apply(forward, u)


def contrast_tiles(z, adj, tau, jit):
    @jit
    def tile_sums(u_i, u_j):
        e = ((tau * u_i) @ u_j.T).exp_()
        return e.sum(dim=1, keepdim=True), e.sum(dim=0)[:, None]

    @jit
    def tile_slopes(x_i, x_j):
        (u_i, g_i), (u_j, g_j) = ((x[:, :-1], x[:, -1:]) for x in (x_i, x_j))
        weighted = ((tau * u_i) @ u_j.T).exp_().mul_(g_i + g_j.T.contiguous())
        return weighted @ u_j, weighted.T @ u_i

    def sums(u):
        return _over_tiles(tile_sums, u, 1)[:, 0]

    def slopes(u, g):
        return _over_tiles(tile_slopes, torch.cat([u, g[:, None]], dim=1), u.shape[1])

    return _contrast(jit(_linked_sums(adj, tau)), _swept_sums(tau, sums, slopes))


def contrast_keops(z, adj, tau, keops):
    def sums(u):
        return _row_sums(_lazy_dots(tau**0.5 * u, keops)[0].exp())[:, 0]

    def slopes(u, g):
        dots, scaled_j = _lazy_dots(tau**0.5 * u, keops)
        weights = keops.Vi(g[:, None]) + keops.Vj(g[:, None])
        return _row_sums(weights * dots.exp() * scaled_j) / tau**0.5

    return _contrast(_linked_sums(adj, tau), _swept_sums(tau, sums, slopes))


class _Monomials:
    """All up to a degree, as rows. (u . v)^r sums count * m(u) * m(v) over those of degree r."""

    def __init__(self, d, degree, device):
        factors = list(combinations_with_replacement(range(d + 1), degree))  # factor 0 is a one
        powers = [Counter(f for f in monomial if f) for monomial in factors]
        self.degrees = np.array([power.total() for power in powers])
        self.counts = np.array(
            [factorial(p.total()) / prod(map(factorial, p.values())) for p in powers]
        )
        self._factors = torch.tensor(factors, device=device).T.contiguous()

    def of(self, u):
        rows = torch.cat([u.new_ones(1, len(u)), u.T])
        first, *rest = (rows.index_select(0, factor) for factor in self._factors)
        return prod(rest, start=first)


def _moment_sums(z, coefficients, tau):
    """A monomial is a product of two of half its degree, so the moments are one matrix product.

    A learned tau stretches the argument of the polynomial, which was fitted at `tau`.
    """
    degree = len(coefficients) - 1
    low, high = degree // 2, degree - degree // 2
    left, right = (_Monomials(z.shape[1], half, z.device) for half in (low, high))
    splits = np.convolve(np.ones(low + 1), np.ones(high + 1))  # the ways to halve each degree
    degrees = left.degrees[:, None] + right.degrees
    fitted = z.new_tensor((coefficients / splits)[degrees] * left.counts[:, None] * right.counts)
    powers, terms = z.new_tensor(degrees), coefficients.tolist()

    def denominators(u, learned_tau=None):
        stretch = 1 if learned_tau is None else learned_tau / tau
        weights = fitted if learned_tau is None else fitted * stretch**powers
        diagonal = 1 - sum(term * stretch**k for k, term in enumerate(terms))
        a = left.of(u)
        b = a if low == high else right.of(u)
        return (a * ((weights * (a @ b.T)) @ b)).sum(dim=0) + diagonal

    return denominators


def _walked_sums(z, adj, hops, coefficients, jit):
    """The numerators for G = adj + ... + adj^hops, by one sparse product for each hop."""
    monomials, product = _Monomials(z.shape[1], len(coefficients) - 1, z.device), csr_product(adj)
    weights = z.new_tensor(coefficients[monomials.degrees] * monomials.counts)
    powers = [adj.to_scipy()]
    while 2 * len(powers) < hops:
        powers.append(powers[-1] @ powers[0])
    returns = powers[0].diagonal()
    for r in range(2, hops + 1):
        returns = returns + (powers[r // 2 - 1] * powers[(r - 1) // 2].T).sum(axis=1)
    diagonal = z.new_tensor(returns * (1 - coefficients.sum()))
    features = jit(lambda u: monomials.of(u).T.contiguous())
    combine = jit(lambda phi, walked: (phi * walked) @ weights + diagonal)

    def numerators(u):
        phi = features(u)
        walked = product(adj, phi)
        for _ in range(hops - 1):
            walked = product(adj, phi + walked)
        return combine(phi, walked)

    return numerators


def contrast_moments(z, adj, *learned_tau, tau, hops, jit, reduction="mean"):
    """It has the lowest degree that is as accurate as the kernel must be."""

    def build(degree, jit):
        series = np.polynomial.Chebyshev.interpolate(lambda s: np.exp(tau * s), degree)
        coefficients = np.polynomial.chebyshev.cheb2poly(series.coef)
        denominators = _moment_sums(z, coefficients, tau)
        if hops == 1:
            return jit(_contrast(_linked_sums(adj, tau), denominators, reduction))
        numerators = _walked_sums(z, adj, hops, coefficients, jit)
        return _contrast(numerators, jit(denominators), reduction)

    def gradients(loss, z):
        return forward_and_backward(loss, [z.detach(), adj, *learned_tau])()[1:]

    def tiled(z, adj, tau=tau):
        return ops.neighbor_contrast(z, adj, tau, hops, True, "tiled", reduction=reduction)

    exact = gradients(tiled, z.double())
    for degree in range(2, 8):
        found = gradients(build(degree, lambda f: f), z)
        if max(map(relative_error, found, exact)) <= MOMENTS_TOLERANCE:
            return build(degree, jit)
    raise ValueError(f"no degree up to {degree} is accurate enough at tau = {tau}")


def _student_weights(z, centers):
    lengths = z.square().sum(dim=1, keepdim=True) + (1 + centers.square().sum(dim=1))
    return lengths.addmm_(z, centers.T, alpha=-2).reciprocal_()


def _student_t(z, centers):
    weights = _student_weights(z, centers)
    return weights / weights.sum(dim=1, keepdim=True)


def student_t_matmul(*_, jit):
    return jit(_student_t)


def cluster_kl_matmul(*_, jit):
    """The faster form when compiled."""

    @jit
    def loss(z, centers):
        q = _student_t(z, centers)
        p = reference.target_distribution(q)
        return (p * (p / q).log()).sum() / len(z)

    return loss


def cluster_kl_in_place(*_):
    """The faster form in eager torch: its gradient is written out, and it reuses its arrays."""

    def forward(z, centers):
        weights = _student_weights(z, centers)
        q = weights / weights.sum(dim=1, keepdim=True)
        ratios = q / q.sum(dim=0)
        p = q * ratios
        totals = p.sum(dim=1, keepdim=True)
        loss = ratios.div_(totals).log_().mul_(p.div_(totals)).sum() / len(z)
        pulls = p.sub_(q).mul_(weights)

        def back(grad):
            scale = 2 / len(z) * grad
            by_z = (pulls.sum(dim=1, keepdim=True) * z).addmm_(pulls, centers, alpha=-1)
            by_centers = (pulls.sum(dim=0)[:, None] * centers).addmm_(pulls.T, z, alpha=-1)
            return by_z.mul_(scale), scale * by_centers

        return loss, back

    return partial(_Computed.apply, forward)
