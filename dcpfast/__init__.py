"""Deep clustering of attributed graphs on compiled kernels.

Start with `GraphClustering`. Like the other methods, it is a scikit-learn estimator.

    GraphClustering: The default method, for attributes, links or both. It needs no tuning.
    DCPDEC, SCGC, SCGCStar: The methods of the DCP-DEC and SCGC papers.
    baselines: The methods that those papers compare with.
    explain: Names a fitted model's clusters, and says what sets each apart.
    tl: `tl.cluster` annotates an AnnData, as scanpy's tools do.
    methods, estimator: Write a method of your own, and make an estimator of it.
    load: Reads a model that an estimator's `save` wrote.
    datasets: Benchmark graphs by name, and a generator of synthetic ones.
    ops: The losses as torch functions, for your own models.
    reference: The same functions in plain dense torch.
    SparseMatrix: The form in which those functions take a graph.

Example:
    >>> import networkx as nx
    >>> from dcpfast import GraphClustering
    >>> graph = nx.barbell_graph(6, 0)  # two cliques that one link joins
    >>> GraphClustering(2, random_state=0).fit_predict(graph).tolist()
    [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
"""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcpfast import baselines, datasets, methods, ops, reference, tl
    from dcpfast.core.sparse import SparseMatrix
    from dcpfast.estimators import DCPDEC, SCGC, GraphClustering, SCGCStar
    from dcpfast.estimators.custom import estimator
    from dcpfast.estimators.loading import load
    from dcpfast.report.explain import explain

__all__ = [
    "DCPDEC",
    "SCGC",
    "GraphClustering",
    "SCGCStar",
    "SparseMatrix",
    "baselines",
    "datasets",
    "estimator",
    "explain",
    "load",
    "methods",
    "ops",
    "reference",
    "tl",
]
_HOMES = {
    "SparseMatrix": "core.sparse",
    "estimator": "estimators.custom",
    "explain": "report.explain",
    "load": "estimators.loading",
}

# Run from a checkout, Python finds this folder first, while the binary lies in the installed copy.
__path__ = pkgutil.extend_path(__path__, __name__)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` does not wait for torch."""
    if name in ("baselines", "datasets", "methods", "ops", "reference", "tl"):
        return importlib.import_module(f"dcpfast.{name}")
    if name in __all__:
        home = _HOMES.get(name, "estimators")
        return getattr(importlib.import_module(f"dcpfast.{home}"), name)
    raise AttributeError(f"module 'dcpfast' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
