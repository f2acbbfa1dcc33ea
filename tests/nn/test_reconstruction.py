import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import linear, mse_loss

from dcpfast.nn.reconstruction import reconstruction_error
from dcpfast.nn.stack import Layer
from tests.op_checks import results
from tests.support import batch_of, randn


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 2e-6)])
@pytest.mark.parametrize("width", [1, 37])
def test_sparse_attributes_give_the_dense_error_without_a_dense_copy(width, dtype, tolerance):
    rng = np.random.default_rng(0)
    x = rng.integers(1, 5, (401, 307)) * (rng.random((401, 307)) < 0.02)
    batch = batch_of(sp.csr_array(x.astype(dtype)))
    inputs = [randn(401, width).relu(), randn(307, width, seed=1) / 9, randn(307, seed=2) / 9]

    def dense(_, *layer):
        return mse_loss(linear(*layer), torch.from_numpy(x).double())

    def sparse(_, h, weight, bias):
        return reconstruction_error(h, [Layer(weight.T, bias)], batch)

    exact = results(dense, None, [t.double() for t in inputs])
    found = results(sparse, None, [t.to(getattr(torch, dtype)) for t in inputs])
    for got, want in zip(found, exact, strict=True):
        assert (got - want).abs().max() <= tolerance * want.abs().max()
    assert "dense_x" not in vars(batch)
