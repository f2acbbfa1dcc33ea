"""The least work in an op's forward and backward pass, by the route that its kernel takes.

An operation is a float32 addition or multiplication; exponentials, logarithms and divisions count
as nothing. Each input and output crosses the memory bus once: 4 bytes a value, 8 a sparse entry.
"""

from math import comb


def operations_and_bytes(op, n, d=0, k=0, nnz=0, degree=0):
    pairwise = 8 * n * d + 16 * nnz  # z, its gradient, the matrix and its transpose
    links = 6 * nnz * d  # a dot product, and a pull on each end
    return {
        # With and without the rows' weights: one product for the moments, and two for the slopes.
        "moments": (12 * n * comb(d + degree, d) + links, pairwise),
        # Each of the N^2 / 2 pairs takes a dot product in each sweep, and pulls on both its ends.
        "tiled": (4 * n * n * d + links, pairwise),
        "sigmoid": (3 * n * n * d + links, pairwise),
        "bce": (3 * n * n * d + links, pairwise),
        # d is the sum of the two widths. Each embedding has its own passes over the links.
        "dual": (3 * n * n * d + links, pairwise + 16 * nnz),
        # Half of Z'Z, Z times it, and Z times the matrix and its transpose.
        "identity": (3 * n * d * d + 4 * nnz * d, pairwise),
        # One product for the distances, and one for each gradient.
        "cluster_kl": (6 * n * k * d, 12 * n * d + 4 * n * k),
        "student_t": (6 * n * k * d, 12 * n * d + 8 * n * k),
        "target_distribution": (5 * n * k, 12 * n * k),
        "kl_divergence": (6 * n * k, 24 * n * k),
        "spmm": (4 * nnz * d, 16 * n * d + 16 * nnz),
        # A third product gives the values' gradient, from x and the incoming gradient.
        "spmm_values": (6 * nnz * d, 16 * n * d + 20 * nnz),
    }[op]
