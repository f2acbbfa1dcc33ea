"""The attributes' principal components, as a first layer that does not learn."""

import numpy as np
import scipy.sparse as sp
import sklearn
import torch
from torch import Tensor, nn

from dcpfast import ops
from dcpfast.nn.batch import Batch


class Components(nn.Module):
    def __init__(self, n_attributes: int, width: int) -> None:
        super().__init__()
        self.mean, self.axes = (
            nn.Parameter(torch.zeros(shape, dtype=torch.float32, device="cpu"), False)
            for shape in [(n_attributes,), (n_attributes, width)]
        )

    @torch.no_grad()
    def fit(self, batch: Batch) -> None:
        """With no attributes to spare, it only centers them. Few rows leave some axes at zero."""
        x, (f, width) = batch.graph.attributes, self.axes.shape
        assert not isinstance(x, Tensor)  # only batches are
        self.mean.copy_(torch.from_numpy(np.asarray(x.mean(axis=0, dtype=np.float64))))
        if width == f:
            self.axes.fill_diagonal_(1)
        elif largest := abs(x.max(axis=0) - x.min(axis=0)).max():
            count, solver = min(width, x.shape[0] - 1), "arpack" if sp.issparse(x) else "randomized"
            pca = sklearn.decomposition.PCA(
                count, copy=False, svd_solver=solver, random_state=0
            ).fit(x / largest)
            self.axes[:, :count] = torch.from_numpy(pca.components_.T.copy())

    def forward(self, batch: Batch) -> Tensor:
        return batch.cached(self, lambda: self._project(batch))

    def _project(self, batch: Batch) -> Tensor:
        if isinstance(batch.x, Tensor):
            return (batch.x - self.mean) @ self.axes
        return ops.spmm(batch.x, self.axes) - self.mean @ self.axes
