"""How much a row is like the fitted ones, whatever its cluster."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from torch import Tensor

from dcpfast.auto.reduction import Reduced, Reduction
from dcpfast.auto.rows import covering_centers, squared_gaps
from dcpfast.auto.settings import Settings
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.sampling import sample
from dcpfast.ops._distances import nearest_centers


def of_embedding(z: Tensor) -> Reduced:
    """On links alone, the embedding stands in for attributes. A zero row has no place in it."""
    return Reduced(z, to_host(z.any(dim=1).float()))


class Typicality(NamedTuple):
    """Balls that cover the fitted rows. Model files hold these fields."""

    centers: np.ndarray
    radii: np.ndarray
    # What nearly all fitted rows stay within:
    farthest: float  # the distance from a center, in its radii
    faintest: float  # `_faintness`

    @staticmethod
    def fit(
        reduced: Reduced, least_radius: float, comm: Communicator, settings: Settings
    ) -> "Typicality":
        """No ball is narrower than `least_radius`, as a share of the spread of all rows."""
        rng = np.random.default_rng(0)
        rows, kept = reduced
        count = min(settings.balls, 1 + comm.total_rows(len(rows)) // settings.rows_per_ball)
        centers = to_device(covering_centers(rows, count, rng, comm), rows.device)
        balls, squares = map(comm.all_gather, squared_gaps(rows, centers))
        sizes, sums = (np.bincount(balls, values, len(centers)) for values in (None, squares))
        is_full = sizes >= min(settings.fewest_members, sizes.max())
        spread = to_host(centers)[is_full].var(axis=0).sum()
        least = max(sums[is_full].sum() / sizes[is_full].sum(), least_radius**2 * spread, 1e-12)
        reaches = _reaches(to_host(centers), sizes, is_full, settings.fewest_members)
        radii = np.maximum(np.sqrt(np.maximum(sums / sizes.clip(min=1), least)), reaches)
        unscaled = Typicality(to_host(centers)[radii < np.inf], radii[radii < np.inf], 1, 1)

        some = sample(comm.total_rows(len(rows)), settings.fitted_rows, rng)
        rows, kept = comm.gather_rows(rows, some), comm.gather_rows(kept, some)
        measures = unscaled._distances(rows), _faintness(kept)
        limits = (np.quantile(np.r_[0, m[kept > 0]], 1 - settings.strays) for m in measures)
        return comm.broadcast(Typicality(*unscaled[:2], *(max(float(q), 1) for q in limits)))

    @staticmethod
    def of_attributes(
        reduction: Reduction, reduced: Reduced, comm: Communicator, settings: Settings
    ) -> "Typicality":
        """`reduced` are rows that the reduction was fitted on."""
        usual = reduced.as_if_new(comm) if reduction.origin is None else reduced
        return Typicality.fit(usual, settings.least_radius, comm, settings)

    def remoteness(
        self, reduced: Reduced, blank: np.ndarray | None, is_linked: np.ndarray | None
    ) -> np.ndarray:
        """From 0 to infinity. Nearly all fitted rows have at most 1.

        Attributes that say little, or are `blank`, are no fault in a node that its links place.
        """
        faintness = _faintness(reduced.kept if blank is None else reduced.kept * ~blank)
        faintness = faintness if is_linked is None else faintness * ~is_linked
        measures = self._distances(reduced.rows) / self.farthest, faintness / self.faintest
        return np.maximum(*measures, dtype=np.float32)

    def _distances(self, rows: Tensor) -> np.ndarray:
        centers, radii = (to_device(part, rows.device) for part in self[:2])
        return to_host(nearest_centers(rows, centers, radii**-2)[1].sqrt_())


def _reaches(
    centers: np.ndarray, sizes: np.ndarray, is_full: np.ndarray, fewest: int
) -> np.ndarray:
    """How wide each ball must be to hold so many rows, or infinity for one around a stray row.

    The rows of a rare group may have a center each. But they are far nearer to each other than to
    any full ball.
    """
    distances = cdist(centers, centers)
    order = distances.argsort(axis=1)
    enough = (sizes[order].cumsum(axis=1) >= fewest).argmax(axis=1)
    every = np.arange(len(centers))
    reaches = distances[every, order[every, enough]]
    return np.where(2 * reaches <= distances[:, is_full].min(axis=1), reaches, np.inf)


def _faintness(kept: np.ndarray) -> np.ndarray:
    """The length that the reduction loses of a row, over what it keeps.

    A text on another subject shares few words with the fitted topics, wherever those few point.
    """
    return np.sqrt(1 - np.square(kept.clip(max=1))) / kept.clip(min=1e-30)
