"""The least work in an op's forward and backward pass, by the route that its kernel takes.

An operation is a float32 addition or multiplication; exponentials, logarithms and divisions count
as nothing. Each input and output crosses the memory bus once: 4 bytes a value, 8 a sparse entry.
"""

from math import comb

DEGREE = 4  # of the moments at tau = 0.25


def operations_and_bytes(op, n, d=0, k=0, nnz=0, hops=1):
    pairwise = 8 * n * d + 16 * nnz  # z, its gradient, the matrix and its transpose
    monomials = comb(d + DEGREE, d)
    numerators = 6 * nnz * d if hops == 1 else 4 * hops * nnz * monomials
    return {
        "moments": (8 * n * monomials + numerators, pairwise),
        "tiled": (6 * n * n * d + numerators, pairwise),
        "identity": (3 * n * d * d + 4 * nnz * d, pairwise),
        "sigmoid": (4 * n * n * d + 6 * nnz * d, pairwise),
        "cluster_kl": (6 * n * k * d, 12 * n * d + 4 * n * k),
        "student_t": (6 * n * k * d, 12 * n * d + 8 * n * k),
        "target_distribution": (5 * n * k, 12 * n * k),
        "kl_divergence": (6 * n * k, 24 * n * k),
        "spmm": (4 * nnz * d, 16 * n * d + 16 * nnz),
    }[op]
