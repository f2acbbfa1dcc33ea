from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.dcp_dec import DcpDec

_COLUMNS = ("hidden", "graph_hidden", "epochs", "alpha", "beta", "gamma", "reconstruction_weight")
_PUBLISHED = {
    "citeseer": ((256,), (256,), 200, 0.75, 0.1, 1, 1),
    "cora": ((256,), (256,), 200, 0.15, 0.25, 0.7, 40),
    "pubmed": ((1024, 512, 256), (256,), 200, 0.1, 0.05, 0.8, 10),
    "acm": ((512,), (512,), 500, 0.1, 0.8, 0.4, 40),
    "dblp": ((512,), (512,), 500, 0.05, 0.85, 1, 40),
    "usps": ((1024, 512, 512, 256), (256,), 500, 1, 0.55, 0.8, 40),
    "hhar": ((1024, 256, 256, 256), (256,), 500, 0.9, 0.45, 0.7, 40),
    "reuters": ((1024, 512, 256), (256,), 500, 0.9, 0.95, 0.1, 10),
    "lfr": ((512, 256), (256,), 1000, 0.1, 0.01, 0.5, 1),
    "lfr-10": ((256,), (256,), 1000, 0.1, 0.01, 0.5, 1),  # at 10% attribute noise
}
_OTHER = {"usps": {"knn": 5}, "hhar": {"knn": 6}, "reuters": {"knn": 10}}


@dataclass(repr=False, eq=False, kw_only=True)
class DCPDEC(DeepEstimator):
    """Deep embedded clustering with distribution consistency preservation.

    An autoencoder clusters the attributes, a graph encoder clusters attributes and links, and a
    loss term makes them agree.

    Args:
        n_clusters: The number of clusters, K, or "auto" to find it.
        hidden: The autoencoder's layer widths, from the attributes inwards.
        graph_hidden: Those of the graph encoder.
        embedding_dim: The width of both codes.
        alpha: The weight of the autoencoder's clustering loss.
        beta: That of the graph encoder's clustering loss.
        gamma: That of their disagreement.
        reconstruction_weight: That of the error in the decoded attributes.
        form: "code" follows the authors' code. "paper" normalizes the links symmetrically and
            decodes them with a sigmoid, which takes time quadratic in N.
        readout: Where the clusters come from: the soft assignments of the graph encoder ("qg") or
            the autoencoder ("qa"), or k-means on their codes ("kmeans-zg", "kmeans-za").
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.

    docs/python.md lists the fitted attributes, and the parameters that all estimators share.
    """

    hidden: int | Sequence[int] = (256,)
    graph_hidden: int | Sequence[int] = (256,)
    embedding_dim: int = 64
    alpha: float = 0.75
    beta: float = 0.1
    gamma: float = 1.0
    reconstruction_weight: float = 1.0
    form: str = "code"
    readout: str = "qg"
    pretrain_epochs: int = 50
    batch_size: int | None = None

    _NAME, _METHOD, _SUPPORTS_SHARDING = "dcp-dec", DcpDec, True
    _PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        name: dict(zip(_COLUMNS, row, strict=True)) | _OTHER.get(name, {})
        for name, row in _PUBLISHED.items()
    }
