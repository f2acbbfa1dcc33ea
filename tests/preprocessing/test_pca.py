import numpy as np
import pytest
import torch

from dcpfast import SparseMatrix
from dcpfast.preprocessing.pca import leading_axes


@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (200, 5)])
@pytest.mark.parametrize("container", [torch.from_numpy, SparseMatrix.from_scipy])
def test_the_axes_are_the_leading_singular_vectors(shape, container):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((side, min(shape))))[0] for side in shape)
    a = ((left * 0.8 ** np.arange(min(shape))) @ right.T).astype(np.float32)
    axes = leading_axes(container(a), 5, 0).numpy()
    np.testing.assert_allclose(np.abs(axes.T @ right[:, :5]), np.eye(5), atol=1e-4)
