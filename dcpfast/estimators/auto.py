import warnings
from collections.abc import Callable, Iterator, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.validation import check_is_fitted

from dcpfast.auto import predict
from dcpfast.auto.cut import recut, split
from dcpfast.auto.embedding import Training
from dcpfast.auto.fit import Survey, cluster, other_levels, survey
from dcpfast.auto.memory import auto_memory
from dcpfast.auto.model import AutoModel
from dcpfast.auto.partition import evened
from dcpfast.auto.settings import Settings
from dcpfast.auto.typicality import of_embedding
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.memory_estimate import Footprint, Peak, Sizes, count_weights
from dcpfast.core.settings import check_whole, layer_widths
from dcpfast.estimators.base import Estimator, FitInput, FitResult, NewNodes, computing_on
from dcpfast.estimators.numbering import Assignment, by_size
from dcpfast.estimators.work import work_of
from dcpfast.preprocessing.links import new_links
from dcpfast.training.trainer import Record

_G = TypeVar("_G", bound="GraphClustering")
_PASSES = 10
_LEFT_OUT = {
    "attributes": "The links agree with the attributes no more than chance would, so the clusters "
    "come from the attributes alone. To overrule that, set use to 'both' or 'links'.",
    "links": "The attributes add nothing to the links, so the clusters come from the links alone. "
    "To overrule that, set use to 'both' or 'attributes'.",
}


@dataclass(repr=False, eq=False, kw_only=True)
class GraphClustering(Estimator):
    """Cluster nodes by their attributes, their links or both. This is the default method.

    It trains a small network on SCGC's contrastive loss, smooths the codes along the links, and
    lets Gaussian mixtures or dendrograms of resamples vote. It measures how well links and
    attributes agree, and adapts to that, so it needs no tuning. Call `fit(X)`,
    `fit(X, adjacency=A)` or, on links alone, `fit(None, adjacency=A)`.

    Args:
        n_clusters: The number of clusters, K, or "auto" to find it.
        max_clusters: The largest K that "auto" tries or `levels_` suggests. None is no limit.
        use: What the clusters come from: "both", "attributes" or "links". "auto" leaves out what
            would mislead, with a warning.
        hidden: The widths of the network's hidden layers.
        tau: Multiplies the cosines in the contrastive loss; from 0 to 500.
        epochs: The epochs of training on all nodes. None is 50, and without `batch_size` they run
            on a sample of up to 20,000 nodes.
        learning_rate: Adam's step size.
        batch_size: The nodes in a step. None is all that are trained on, if they fit in memory.
        n_init: The restarts of the Gaussian mixture.
        knn: The nearest neighbors that each node is linked to if links are missing or weak.
        knn_metric: "cosine" or "euclidean". "auto" is cosine for sparse attributes.
        scale: Whether to rescale the attributes. "auto" rescales data frames and the raw counts
            in an AnnData, and takes a matrix as it is.
        layer: The layer of an AnnData to take in place of X. "raw" is its `.raw`.
        use_rep: The key in an AnnData's `obsm` to take in place of X, such as "X_pca".
        batch_key: A column of `obs` or of a data frame. The differences between its groups are
            removed, also from new nodes.
        spatial: Whether to find the domains of a tissue, by linking cells within each section.
        backend: "native" for the compiled kernels, or "reference" for torch with N x N arrays.
        precision: "fp32", "bf16" or (on a GPU) "tf32", for the dense layers in training.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a working GPU if the fit is long enough.
        cuda_graph: Whether a GPU replays each training step as a CUDA graph.
        random_state: A seed or a numpy generator. With None, fits differ from each other.
        verbose: Whether to show progress bars.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        levels_: A dict of up to three counts, coarse to fine, each with its (N,) labels. One of
            them is `n_clusters_`.
        confidence_: (N,) each node's soft assignment to its cluster, lowered for a node that is
            unlike the others. It is not a calibrated probability.
        embedding_: (N, d) the smoothed codes that the clusters come from.
        cluster_centers_: (K, d) the centers in the embedding.
        n_clusters_: K. An empty cluster is dropped, so it can be less than `n_clusters`.
        quality_: A dict of scores that need no labels: "modularity", "conductance" (lower is
            better), "silhouette" and "stability".
        candidates_: A list of each K that "auto" tried, with its scores, best first; else empty.
        signals_: A dict of what the method measured and chose. "used" is "both", "attributes" or
            "links". "link_strength" and "agreement" say how well the links fit the attributes,
            "link_share" is their weight against nearest neighbors, and "borrowed" and "restart"
            set the smoothing.
        adjacency_: (N, N) the given links or else the nearest neighbors, as a symmetric CSR array.
        columns_: A dict that says how the columns of X were encoded; empty if X was used as it is.
        history_: A dict of each unweighted loss term by training epoch, and the weighted "total".
        seconds_: A dict of the time in the epochs ("train") and the other steps ("pretrain").
        batch_size_: The nodes in a step, or None if training took the whole graph.
        n_features_in_: The number of columns of X, if it had any.
        feature_names_in_: The names of those columns, if all are strings.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from dcpfast import GraphClustering
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = GraphClustering(random_state=0).fit(X)
        >>> model.n_clusters_, np.bincount(model.labels_).tolist()
        (3, [30, 20, 10])

        On links alone, here two cliques that one link joins:

        >>> import networkx as nx
        >>> GraphClustering(2, random_state=0).fit_predict(nx.barbell_graph(6, 0)).tolist()
        [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1]
    """

    use: str = Settings.use
    hidden: int | Sequence[int] = Settings.hidden
    tau: float = Settings.tau
    epochs: int | None = None  # type: ignore[assignment]
    learning_rate: float = Settings.learning_rate
    batch_size: int | None = None

    _NAME, _SUPPORTS_SHARDING = "auto", True

    def cut(self: _G, n_clusters: int, within: int | None = None) -> _G:
        """Get another number of clusters from the same embedding, with no training.

        Args:
            n_clusters: The number of clusters. For a level that the fit suggested, they are that
                level's.
            within: A cluster to split into `n_clusters` parts. The others keep their nodes, but
                all are numbered by size again.

        Returns:
            A new fitted estimator, which predicts, saves and can be cut again. This one stays.

        Raises:
            ValueError: There is no such cluster, or there are too few nodes.

        Example:
            >>> from sklearn.datasets import make_blobs
            >>> from dcpfast import GraphClustering
            >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
            >>> model = GraphClustering(3, random_state=0).fit(X)
            >>> model.cut(2).n_clusters_, model.cut(2, within=0).n_clusters_
            (2, 4)
        """
        check_is_fitted(self)
        if within is not None:
            check_whole("within", within, 0, self.n_clusters_ - 1, "a cluster")
        n = len(self.labels_) if within is None else int(np.sum(self.labels_ == within))
        check_whole("n_clusters", n_clusters, 1, n, f"at most one for each of the {n:,} nodes")
        new, model, links = copy(self), self._model, self.adjacency_
        new.n_clusters = int(n_clusters) + (0 if within is None else self.n_clusters_ - 1)
        new.signals_, record = {**self.signals_}, deepcopy(Record(self.history_, self.seconds_))
        if model.clustering.splits or not model.sketch:  # no count gives its clusters again
            new.levels_ = {k: labels for k, labels in self.levels_.items() if k != self.n_clusters_}
        asked = int(n_clusters), self.n_init, self._SETTINGS
        with torch.no_grad(), computing_on(HOST):
            if within is None:
                new._model, stability = recut(model, links, *asked)
            else:
                new._model, stability = split(model, links, int(self._kept[within]), *asked)
                stability = min(stability, self.quality_["stability"])
            result = new._result(torch.from_numpy(model.embedding), links, record, stability)
            doubts = new._adopt(result, SINGLE_PROCESS, HOST, np.random.default_rng(0))
        new._doubts = [*dict.fromkeys([*(self._doubts or ()), *doubts])]
        for message in doubts:
            warnings.warn(message, stacklevel=2)
        return new

    def score_samples(self, X: Any, *, adjacency: Any = None) -> np.ndarray:
        """Say how typical new nodes are of the fitted ones.

        Args:
            X: The attributes of M nodes, as in `predict`.
            adjacency: Their links, as in `predict`.

        Returns:
            (M,) scores from 0 to 1, where higher is more typical. All but a hundredth of the fitted
            nodes have 0.5 or more, and `predict` warns of rows under 0.4.

        Example:
            >>> from sklearn.datasets import make_blobs
            >>> from dcpfast import GraphClustering
            >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
            >>> model = GraphClustering(3, random_state=0).fit(X)
            >>> (model.score_samples([X[0], 100 * X[0]]) > 0.4).tolist()
            [True, False]
        """
        remoteness = self._apply(X, adjacency).remoteness
        assert remoteness is not None
        return 1 / (1 + remoteness)

    def _fit(self, fit: FitInput) -> FitResult:
        (x, links, device, rng, context, blank), began = fit, perf_counter()
        settings = self._auto_settings()
        if self.use == "auto" and links is not None and self._encoding and self._encoding.is_idle:
            settings = replace(settings, use="links")
        devices, is_sampled = (device, self._home(device)), self._is_sampled
        epochs = settings.epochs if self.epochs is None else self.epochs
        schedule = replace(self._schedule(), epochs=epochs)
        training = Training(context, schedule, self.backend, *devices, "training", is_sampled)
        found = survey(x, links, self._count, training, rng, settings)
        self._model, stability = cluster(found, blank, self.n_init, settings)
        z, record, self.levels_ = found.embedded.z, found.embedded.record, {}
        for other in other_levels(found, self.n_init, settings):
            odds = other.all_odds(z, on_links_alone=not found.sources.uses_attributes)
            kept, labels = by_size(to_host(odds), context.comm)
            self.levels_[len(kept)] = labels
        record.seconds["pretrain"] = perf_counter() - began - record.seconds["train"]
        self.signals_ = {
            "used": found.sources.name,
            "link_strength": found.evidence.link_strength,
            "link_share": float(found.sources.link_share),
            "agreement": found.agreement,
            **self._model.embedder.smoothing._asdict(),
        }
        doubts = [*self._left_out(fit, found), *found.doubts, *_strays(found, z)]
        links = found.graph.to_scipy() if links is None else links
        result = self._result(z, links, record, stability)
        return result._replace(candidates=found.candidates, warnings=doubts)

    def _result(
        self, z: torch.Tensor, links: sp.csr_array, record: Record, stability: float
    ) -> FitResult:
        """Clusters that the tests cannot tell from chance have no stability, whatever the votes."""
        model = self._model
        assignment = self._assignment(model, z, model.remoteness)
        return FitResult(
            assignment, links, record, [], lambda _: stability * model.shows_clusters, []
        )

    def _adopt(
        self, result: FitResult, comm: Communicator, device: torch.device, rng: np.random.Generator
    ) -> list[str]:
        """The clusters join the levels, and if those are then too many, replace the most alike."""
        doubts = super()._adopt(result, comm, device, rng)
        k = self.n_clusters_
        others = sorted(self.levels_.keys() - {k}, key=lambda other: min(other / k, k / other))
        levels = {other: self.levels_[other] for other in others[: self._SETTINGS.levels - 1]}
        self.levels_ = dict(sorted((levels | {k: self.labels_}).items()))
        return doubts

    def _left_out(self, fit: FitInput, found: Survey) -> Iterator[str]:
        used = found.sources.name
        if self.use == "auto" and used in _LEFT_OUT and fit.x is not None and fit.links is not None:
            rival = used == "attributes" and found.evidence.communities is not None
            yield _LEFT_OUT[used] + " The links have communities of their own." * rival

    @property
    def _is_sampled(self) -> bool:
        return self.epochs is None and self.batch_size is None

    @classmethod
    def _check_settings(cls, settings: dict[str, Any]) -> None:
        super()._check_settings(
            {k: v for k, v in settings.items() if k != "epochs" or v is not None}
        )

    def _auto_settings(self) -> Settings:
        hidden = tuple(layer_widths(self.hidden))
        return replace(super()._auto_settings(), use=self.use, hidden=hidden, tau=self.tau)

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        return auto_memory(fit, self._auto_settings(), self._is_sampled)

    def _work(self, sizes: Sizes) -> float:
        settings = self._auto_settings()
        code = settings.code_width(1)
        inputs = min(sizes.attributes or code, settings.width)
        weights = count_weights(inputs, *settings.hidden, code)
        epochs: float = settings.epochs if self.epochs is None else self.epochs
        if self._is_sampled:  # the passes over all nodes take as long as a few epochs on all
            epochs = max(epochs * min(settings.trained_nodes / sizes.nodes, 1), _PASSES)
        return work_of(sizes, inputs, epochs, weights, code * (self.backend == "reference"))

    def _gather_rows(self, gather: Callable[[Any], Any]) -> None:
        names = ("rows", "coordinates", "embedding", "remoteness", "neighbors")
        self._model = self._model._replace(**{n: gather(getattr(self._model, n)) for n in names})

    def _assign(self, new: NewNodes) -> Assignment:
        model, (z, reduced, is_linked) = self._model, self._placed(new.x, new.adjacency)
        judged, blank = (reduced, new.blank) if reduced else (of_embedding(z), None)
        remoteness = model.typicality.remoteness(judged, blank, is_linked)
        return self._assignment(model, z, remoteness)

    def _placed(self, x: Attributes | None, adjacency: Any) -> predict.Placed:
        model, n_fitted = self._model, len(self.labels_)
        if x is None and model.sources.uses_attributes:
            raise ValueError("these clusters come from the attributes, so new nodes need them too")
        if adjacency is None or not model.sources.link_share:
            return predict.by_attributes(model, x, self._SETTINGS)
        n_rows = None if x is None else x.shape[0]
        links, joined = new_links(adjacency, n_rows, self.adjacency_)
        if not (joined or model.sources.uses_attributes or _extends(links, self.adjacency_)):
            raise ValueError(
                "these clusters come from the links alone, so new nodes need links to the fitted "
                f"ones: give adjacency a column for each of the {n_fitted} fitted nodes, and then "
                "one for each new node"
            )
        return predict.by_links(model, x, links, joined, self.adjacency_, self._SETTINGS)

    def _state(self) -> dict[str, Any]:
        return self._model.state()

    def _restore(self, state: dict[str, Any], device: torch.device) -> None:
        self._model = AutoModel.restore(state, device)

    def _assignment(self, model: AutoModel, z: torch.Tensor, remoteness: np.ndarray) -> Assignment:
        settings = self._SETTINGS
        trust = (settings.doubted / remoteness.clip(min=settings.doubted)) ** 4
        share = trust * (1 if model.shows_clusters else settings.arbitrary)
        q = evened(model.soft_assignments(z), to_device(share, z.device))
        means = model.clustering.means()
        return Assignment(to_host(z), means, to_host(q), remoteness, trust)


def _strays(found: Survey, z: torch.Tensor) -> Iterator[str]:
    if not found.sources.uses_attributes and (n := found.graph.total(~z.any(dim=1))):
        yield (
            f"{n:,.0f} nodes have no links, or only within tiny components, so they go to the "
            "largest cluster."
        )


def _extends(links: sp.csr_array, fitted: sp.csr_array) -> bool:
    n = fitted.shape[0]
    return links.shape[0] >= n and not (links[:n, :n] != fitted).nnz
