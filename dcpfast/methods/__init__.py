"""What a clustering method is written with: dcpfast's own, or yours.

    Method: The class to subclass. `dcpfast.estimator` makes a scikit-learn estimator of it.
    Term, Terms: A weighted term of a loss, and a dict of them by name.
    Part: A network to pretrain.
    Batch: The nodes and links that a method computes on, and the ops to compute with.
    Encoder, Decoder, GraphEncoder: Fast layers for dense or sparse attributes.
    KMeans: The type of what `start` and `finish` get: `kmeans(z, K)` returns (K, d) centers.
    Footprint: The sizes of a fit, for a method that states its own memory.

Example:
    >>> from sklearn.datasets import make_blobs
    >>> import dcpfast
    >>> from dcpfast.methods import GraphEncoder, Method, Term
    >>> class Smooth(Method):
    ...     def build(self, generator):
    ...         self.encoder = GraphEncoder(self.widths([32]), generator)
    ...         self.centers = self.empty_centers()
    ...
    ...     def read_out(self, batch):
    ...         return self.encoder.encode(batch, batch.row_normalized), self.centers
    ...
    ...     def terms(self, batch):
    ...         return {"cluster": Term(1, batch.ops.cluster_kl(*self.read_out(batch))[0])}
    >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
    >>> model = dcpfast.estimator(Smooth, 3, epochs=5, random_state=0).fit(X)
    >>> list(model.history_)
    ['total', 'cluster']
"""

from dcpfast.core.memory_estimate import Footprint
from dcpfast.methods.base import Method
from dcpfast.methods.trainable import KMeans, Part, Term, Terms
from dcpfast.nn import Batch, Decoder, Encoder, GraphEncoder

__all__ = [
    "Batch",
    "Decoder",
    "Encoder",
    "Footprint",
    "GraphEncoder",
    "KMeans",
    "Method",
    "Part",
    "Term",
    "Terms",
]
