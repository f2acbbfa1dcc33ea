"""Tests a sample of the attributes for clusters, against data that has none."""

import math
from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.reduction import Reduction, are_words
from dcpfast.auto.rows import quick_centers
from dcpfast.auto.settings import Settings
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import to_device
from dcpfast.core.graph import Attributes
from dcpfast.preprocessing.pca import PCA

_ROUNDING = 1e-4  # in a share of the variance


def columns_form_clusters(
    x: Attributes, rng: np.random.Generator, device: torch.device, settings: Settings
) -> bool:
    """Whether k-means packs the leading components tighter than it packs data without clusters.

    Such data has each column shuffled alone. For dense attributes, a Gaussian and a box with the
    same variances must be beaten too, since columns can be related without having clusters. A
    narrow lead must hold against more shuffles.
    """
    n, width = x.shape[0], max(settings.probes)

    def leading(x: Attributes) -> Tensor:
        reduction = Reduction.of(x.copy(), rng, device, replace(settings, width=2 * width))
        rows = reduction.apply(x, device).rows
        return PCA.of(rows, width, SINGLE_PROCESS).apply(rows)

    points, is_sparse = leading(x), are_words(x, settings)
    spreads, shape = points.std(dim=0, correction=0), points.shape
    draws = () if is_sparse else (rng.standard_normal(shape), rng.uniform(0, 12**0.5, shape))
    shapes = [(to_device(draw, device) * spreads).float() for draw in draws]

    @cache
    def shuffled(_: int) -> Tensor:
        return leading(_shuffled(x, rng) if is_sparse else rng.permuted(x, axis=0))

    def is_tighter(k: int) -> bool:
        margin, (fewest, most) = settings.tighter - 0.5 / math.sqrt(n), settings.shuffles
        own, is_close = _looseness(points[:, :k], k, rng, settings) / margin + _ROUNDING, False
        for at, null in enumerate(chain(shapes, map(shuffled, range(most))), 1 - len(shapes)):
            if not own < (theirs := _looseness(null[:, :k], k, rng, settings)):
                return False
            is_close |= at > 0 and own > margin * theirs
            if at >= fewest and not is_close:
                break
        return True

    return any(is_tighter(k) for k in settings.column_probes if 5 * k <= n)


def a_column_has_gaps(
    x: Attributes, rng: np.random.Generator, device: torch.device, settings: Settings
) -> bool:
    """Whether a dense column that varies much is packed tighter than an even spread can be.

    Shuffling keeps such clusters, so `columns_form_clusters` misses them.
    """
    if are_words(x, settings):
        return False
    spreads = x.std(axis=0, dtype=np.float64)
    for column in np.argsort(-spreads)[: settings.gap_columns]:
        if spreads[column] > spreads.max() / 2:
            values = to_device(x[:, [column]] / spreads[column], device).float()
            most = max(2, min(len(x) // 50, len(values.unique()) // 3, 12))
            for k in range(2, most + 1):
                if _looseness(values, k, rng, settings) < settings.gap_tighter / k**2:
                    return True
    return False


def _looseness(rows: Tensor, k: int, rng: np.random.Generator, settings: Settings) -> float:
    """The share of the variance that k-means leaves; NaN if there is none."""
    rows = rows.contiguous()
    variance = float(rows.var(dim=0, correction=0).sum())
    return quick_centers(rows, k, rng, settings)[1] / (variance or math.nan)


def _shuffled(x: Attributes, rng: np.random.Generator) -> sp.csr_array:
    """Each column's rows go through their own random affine map, which is a permutation."""
    n, entries = x.shape[0], sp.coo_array(x)
    used, columns = np.unique(entries.col, return_inverse=True)
    factors = rng.choice(np.flatnonzero(np.gcd(np.arange(n), n) == 1), len(used))[columns]
    rows = factors * rng.permutation(n)[entries.row] + rng.integers(n, size=len(used))[columns]
    return sp.csr_array((entries.data, (rows % n, entries.col)), x.shape)
