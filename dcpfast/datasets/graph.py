"""The form in which Python callers get a data set."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.core.metrics import UNLABELLED
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.links import undirected


class LabeledGraph(NamedTuple):
    """A data set of N nodes.

    Attributes:
        attributes: (N, F) float32, as an array or in CSR form.
        adjacency: (N, N) zeros and ones, symmetric and without self-loops. None without links.
        labels: (N,) classes from 0, and -1 for a node that has none.
    """

    attributes: np.ndarray | sp.csr_array
    adjacency: sp.csr_array | None
    labels: np.ndarray


def graph_of(data: Dataset) -> LabeledGraph:
    n_nodes = data.attributes.shape[0]
    return LabeledGraph(
        as_attributes(data.attributes),
        None if data.links is None else simple_links(data.links, n_nodes),
        np.full(n_nodes, UNLABELLED) if data.labels is None else data.labels,
    )


def simple_links(links: Any, n_nodes: int) -> sp.csr_array:
    """Drop direction, weights, repeats and self-loops."""
    return (undirected(links, n_nodes) != 0).astype(np.float32)
