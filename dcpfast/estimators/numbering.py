"""Numbers a fit's clusters from 0, the largest first, whatever numbers its method gave them."""

from typing import NamedTuple

import numpy as np

from dcpfast.core.communicator import Communicator


class Assignment(NamedTuple):
    embedding: np.ndarray
    centers: np.ndarray
    q: np.ndarray
    # Only the default method has these two.
    remoteness: np.ndarray | None = None
    trust: np.ndarray | float = 1

    @property
    def confidence(self) -> np.ndarray:
        return self.q.max(axis=1) * self.trust


def by_size(q: np.ndarray, comm: Communicator) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns of q that hold a node, the fullest first, and all ranks' labels.

    Of two clusters of one size, the one with the earlier node comes first. A node that ties goes
    to the lower number, which can change the sizes, so they are counted until the order holds.
    """
    kept, labels = np.arange(q.shape[1]), comm.all_gather(q.argmax(axis=1))
    while True:
        sizes = np.bincount(labels)
        firsts = np.full(len(sizes), len(labels))
        np.minimum.at(firsts, labels, np.arange(len(labels)))
        order = np.lexsort((firsts, -sizes))[: np.count_nonzero(sizes)]
        if np.array_equal(order, np.arange(len(kept))):
            return kept, labels
        kept = kept[order]
        labels = comm.all_gather(_shares(q, kept).argmax(axis=1))


def renumbered(own: Assignment, kept: np.ndarray, by_cluster: tuple[str, ...]) -> Assignment:
    """`by_cluster` names the parts besides q that have a column for each cluster."""
    own = own._replace(**{name: getattr(own, name).take(kept, axis=1) for name in by_cluster})
    return own._replace(centers=own.centers[kept], q=_shares(own.q, kept))


def _shares(q: np.ndarray, kept: np.ndarray) -> np.ndarray:
    shares = q.take(kept, axis=1)
    if len(kept) < q.shape[1]:
        shares += np.finfo(q.dtype).tiny  # a dropped cluster may have had all of a row
        shares /= shares.sum(axis=1, keepdims=True)
    return shares
