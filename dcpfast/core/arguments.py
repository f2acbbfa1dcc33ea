"""Checks on the arguments of the ops, shared with `dcpfast.reference`.

They look at shapes, dtypes, devices and settings, never at a tensor's values, except for
`tau_value`. Each returns the tensors to compute on.
"""

import math
from numbers import Integral

import torch
from torch import Tensor

from dcpfast.core.coo import check_dense
from dcpfast.core.series import MAX_DEGREE, MAX_SERIES_TAU
from dcpfast.core.settings import MAX_TAU
from dcpfast.core.sparse import SparseMatrix

_MAX_FLOAT32_TAU = 40  # and so must e^tau / e^-tau in the working precision


def matrix(name: str, value: Tensor) -> Tensor:
    check_dense(name, value)
    if value.ndim != 2 or value.numel() == 0:
        raise ValueError(f"{name} must be 2-D and not empty, got shape {tuple(value.shape)}")
    return _in_full_precision(name, value)


def _in_full_precision(name: str, value: Tensor) -> Tensor:
    if value.dtype in (torch.float32, torch.float64):
        return value
    if value.is_floating_point() and torch.is_autocast_enabled(value.device.type):
        return value.float()
    raise TypeError(f"{name} must be float32 or float64, got {value.dtype}")


def _matrix_like(name: str, value: Tensor, other_name: str, other: Tensor) -> Tensor:
    return _like(name, matrix(name, value), other_name, other)


def _like(name: str, value: Tensor, other_name: str, other: Tensor) -> Tensor:
    if (value.dtype, value.device) != (other.dtype, other.device):
        raise ValueError(
            f"{other_name} and {name} must share a dtype and device, got {other.dtype} on "
            f"{other.device} and {value.dtype} on {value.device}"
        )
    return value


def assignment(z: Tensor, centers: Tensor, dof: float) -> tuple[Tensor, Tensor]:
    z = matrix("z", z)
    centers = _matrix_like("centers", centers, "z", z)
    if z.shape[1] != centers.shape[1]:
        raise ValueError(
            f"need z (N, d) and centers (K, d), got shapes {tuple(z.shape)} and "
            f"{tuple(centers.shape)}"
        )
    if isinstance(dof, Tensor) or not 0 < dof < math.inf:
        raise ValueError(f"dof must be positive and finite, and a plain number, got {dof!r}")
    return z, centers


def target(p: Tensor, z: Tensor, centers: Tensor) -> Tensor:
    p = _matrix_like("target", p, "z", z)
    if p.shape != (len(z), len(centers)):
        raise ValueError(
            f"target must have shape (N, K) = {(len(z), len(centers))}, got {tuple(p.shape)}"
        )
    return p.detach()


def distributions(p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
    p = matrix("p", p)
    q = _matrix_like("q", q, "p", p)
    if p.shape != q.shape:
        raise ValueError(f"p and q must share a shape, got {tuple(p.shape)} and {tuple(q.shape)}")
    return p, q


def operand(name: str, x: Tensor, adj: SparseMatrix, square: bool) -> Tensor:
    """Check a dense matrix that has a row for each column of adj."""
    if not isinstance(adj, SparseMatrix):
        raise TypeError(
            "adj must be a SparseMatrix (see SparseMatrix.from_scipy, from_edge_index and "
            f"from_torch), got {type(adj).__name__}"
        )
    x = matrix(name, x)
    rows, columns = adj.shape
    if columns != len(x) or rows == 0 or (square and rows != columns):
        raise ValueError(
            f"need adj ({'N' if square else 'M >= 1'}, N) and {name} (N, d), got shapes "
            f"{adj.shape} and {tuple(x.shape)}"
        )
    if adj.device != x.device:
        raise ValueError(f"adj is on the device {adj.device}, but {name} is on {x.device}")
    return x


def entry_values(values: Tensor, adj: SparseMatrix, x: Tensor) -> Tensor:
    check_dense("values", values)
    if values.shape != (adj.nnz,):
        raise ValueError(
            f"values must have shape ({adj.nnz},), one for each entry of adj in the order of "
            f"adj.indices(), got {tuple(values.shape)}"
        )
    return _like("values", _in_full_precision("values", values), "x", x)


def decoder(z: Tensor, adj: SparseMatrix, link: str) -> Tensor:
    if link not in ("identity", "sigmoid"):
        raise ValueError(f"link must be 'identity' or 'sigmoid', got {link!r}")
    return operand("z", z, adj, square=True)


def cross_entropy(z: Tensor, adj: SparseMatrix, pos_weight: float) -> Tensor:
    if isinstance(pos_weight, Tensor) or not 0 <= pos_weight < math.inf:
        raise ValueError(
            f"pos_weight must be 0 or more and finite, and a plain number, got {pos_weight!r}"
        )
    return operand("z", z, adj, square=True)


def dual_decoder(z: Tensor, w: Tensor, adj: SparseMatrix) -> tuple[Tensor, Tensor]:
    z = operand("z", z, adj, square=True)
    return z, operand("w", _matrix_like("w", w, "z", z), adj, square=True)


def contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float | Tensor,
    hops: int,
    algorithm: str,
    degree: int | None,
    reduction: str,
) -> Tensor:
    if not isinstance(tau, Tensor):
        _check_tau(tau, degree)
    elif tau.ndim != 0 or not tau.is_floating_point():
        raise ValueError(
            f"tau must be a number or a 0-D float tensor, got shape {tuple(tau.shape)} and "
            f"{tau.dtype}"
        )
    if reduction not in ("mean", "none"):
        raise ValueError(f"reduction must be 'mean' or 'none', got {reduction!r}")
    if not isinstance(hops, Integral) or hops < 1:
        raise ValueError(f"hops must be a whole number of 1 or more, got {hops!r}")
    if algorithm not in ("auto", "tiled", "moments"):
        raise ValueError(f"algorithm must be 'auto', 'tiled' or 'moments', got {algorithm!r}")
    if degree is not None:
        _check_degree(degree, algorithm)
    return operand("z", z, adj, square=True)


def _check_degree(degree: int, algorithm: str) -> None:
    if not isinstance(degree, Integral) or not 1 <= degree <= MAX_DEGREE:
        raise ValueError(f"degree must be a whole number from 1 to {MAX_DEGREE}, got {degree!r}")
    if algorithm == "tiled":
        raise ValueError("degree asks for moments, so it cannot go with algorithm='tiled'")


def tau_value(tau: Tensor, degree: int | None) -> float:
    """Read a tensor's value, which waits for its device."""
    _check_tau(value := tau.item(), degree)
    return value


def _check_tau(tau: float, degree: int | None) -> None:
    if not 0 <= tau <= MAX_TAU:
        raise ValueError(f"tau must be from 0 to {MAX_TAU}, got {tau!r}")
    if degree is not None and tau > (most := max(MAX_SERIES_TAU.values())):
        raise ValueError(f"degree needs a tau of at most {most}, got {tau!r}")


def with_range_for(tau: float, z: Tensor) -> Tensor:
    """Return z in a dtype that can hold e^tau."""
    return z.double() if tau > _MAX_FLOAT32_TAU else z
