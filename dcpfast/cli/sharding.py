"""From a data set to what one rank's fit takes."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.communicator import Communicator
from dcpfast.core.mapped import is_mapped
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.resources import device_for_links
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.attributes import sparse_rows
from dcpfast.preprocessing.columns.base import Expression, is_frame
from dcpfast.preprocessing.links import undirected_rows
from dcpfast.preprocessing.prepared import Prepared, prepare


def shard_of(data: Dataset, model: Estimator, comm: Communicator) -> Prepared:
    """Return this rank's rows of the encoded attributes and of the links."""
    x, own = data.attributes, _own_rows(data, comm) if comm.size > 1 else None
    is_encoded = model.scale not in ("auto", False) or is_frame(x) or isinstance(x, Expression)
    if own and not (is_encoded or model.spatial):  # so no rank needs all links
        links = None if data.links is None else undirected_rows(data.links, own)
        return Prepared(None, _rows(x, own), links)
    device = device_for_links(model.device, model.backend, data.links)
    whole = prepare(x, data.links, model.scale, device, data.study)
    if not own:
        return whole
    links, blank = (None if part is None else part[own] for part in (whole.links, whole.blank))
    return whole._replace(matrix=_rows(whole.matrix, own), links=links, blank=blank)


def without_values(data: Dataset) -> Dataset:
    """Keep the shape of the attributes alone."""
    x, hollow = data.attributes, np.broadcast_to(np.float32(0), data.attributes.shape)
    attributes = x._replace(matrix=hollow) if isinstance(x, Expression) else hollow
    return replace(data, attributes=attributes, table=None)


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
