"""Tensors and polars frames as the arrays and pandas frames that they hold."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.core.sparse import SparseMatrix
from dcpfast.preprocessing.columns.base import Encoded, Expression


def len_of(x: Any) -> int:
    """The rows of unpacked attributes."""
    x = x.matrix if isinstance(x, Encoded) else x
    shape = x.shape if hasattr(x, "shape") else np.asarray(x).shape
    if not shape:
        raise ValueError(f"X must have a row for each node, got {x!r}")
    return shape[0]


def is_a(value: Any, module: str, name: str) -> bool:
    """No instance can exist of a class that nobody has imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any) -> Any:
    if isinstance(value, Encoded | Expression):
        return value
    if isinstance(value, torch.Tensor):
        return _from_tensor(value)
    if isinstance(value, SparseMatrix):
        return value.to_scipy()
    if is_a(value, "polars", "DataFrame"):
        import pandas as pd

        columns = {column.name: column.to_numpy() for column in value.get_columns()}
        return pd.DataFrame({name: list(c) if c.ndim > 1 else c for name, c in columns.items()})
    return np.asarray(value) if isinstance(value, list | tuple | np.matrix) else value


def _from_tensor(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        if tensor.ndim == tensor.sparse_dim() == 2:
            # Not coalesced, so that a repeated link counts as it does in scipy's COO format.
            coo = tensor.to_sparse_coo()
            places = tuple(coo._indices().numpy())
            return sp.coo_array((_from_tensor(coo._values()), places), shape=tuple(coo.shape))
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # numpy or scipy lacks these
        tensor = tensor.float()
    return tensor.numpy(force=True)
