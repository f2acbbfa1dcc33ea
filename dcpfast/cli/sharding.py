"""From a data set to what one rank's fit takes."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.communicator import Communicator
from dcpfast.core.mapped import is_mapped
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.inputs import Prepared
from dcpfast.estimators.resources import device_for_links
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing import columns
from dcpfast.preprocessing.attributes import sparse_rows
from dcpfast.preprocessing.columns.base import Encoded, Expression, is_frame
from dcpfast.preprocessing.links import undirected, undirected_rows


def prepared(data: Dataset, model: Estimator) -> tuple[Encoded, sp.csr_array | None]:
    """Bring the attributes and the links into the form that training takes."""
    n_nodes, device = (
        data.attributes.shape[0],
        device_for_links(model.device, model.backend, data.links),
    )
    links = None if data.links is None else undirected(data.links, n_nodes, device)
    return columns.encode(data.attributes, model.scale, links), links


def shared_out(data: Dataset, model: Estimator, comm: Communicator) -> tuple[Encoded, Prepared]:
    """Return the encoded attributes of all nodes, and this rank's part of the data."""
    if comm.size == 1:
        encoded, links = prepared(data, model)
        return encoded, Prepared(encoded, links)
    own = _own_rows(data, comm)
    is_scaled = model.scale and model.scale != "auto"
    if is_scaled or is_frame(data.attributes) or isinstance(data.attributes, Expression):
        encoded, links = prepared(data, model)  # an encoding is fitted on all rows and links
        links = None if links is None else links[own]
    else:
        encoded = Encoded(None, data.attributes)
        links = None if data.links is None else undirected_rows(data.links, own)
    return encoded, Prepared(encoded._replace(matrix=_rows(encoded.matrix, own)), links, comm)


def without_values(data: Dataset, encoded: Encoded) -> tuple[Dataset, Encoded]:
    """Keep the shapes of the attributes alone."""

    def hollow(matrix: Any) -> Any:
        if isinstance(matrix, Expression):
            return matrix._replace(matrix=hollow(matrix.matrix))
        return np.broadcast_to(np.float32(0), matrix.shape)

    data = replace(data, attributes=hollow(data.attributes))
    return data, encoded._replace(matrix=hollow(encoded.matrix))


def _own_rows(data: Dataset, comm: Communicator) -> slice:
    found = data.attributes.shape, getattr(data.links, "size", None)
    if comm.all_max(int(comm.broadcast(found) != found)):
        raise ValueError(f"the ranks read different data: {data.name} must be the same for all")
    if (n := found[0][0]) < comm.size:
        raise ValueError(f"{comm.size} ranks cannot share {n} nodes: start fewer")
    return slice(n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size)


def _rows(matrix: Any, own: slice) -> Any:
    """A copy, so that the rest can be freed, unless they are on disk."""
    if isinstance(matrix, Expression):
        return matrix._replace(matrix=_rows(matrix.matrix, own))
    if sp.issparse(matrix):
        return sparse_rows(matrix, own)
    return matrix[own] if is_mapped(matrix) else matrix[own].copy()
