"""`dcpfast.explain`, and what it returns."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from dcpfast.core.settings import check_whole
from dcpfast.core.storage import Location
from dcpfast.core.storage.atomic import write_atomically
from dcpfast.estimators.base import Estimator
from dcpfast.explanation import tables
from dcpfast.explanation.formats import count
from dcpfast.explanation.of_model import model_findings
from dcpfast.explanation.profiles import Profiles
from dcpfast.report.page import notebook_view, write_report

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def explain(
    model: Estimator,
    X: Any = None,
    *,
    adjacency: Any = None,
    name: Any = None,
    compare: Any = (),
    attributes: Any = None,
    feature_names: Sequence[str] | None = None,
) -> Explanation:
    """Name a model's clusters, and say what sets each apart.

    Args:
        model: A fitted estimator, of any method.
        X: What it was fitted on, with the rows in the same order. A frame may have more columns.
            With None, the clusters are described by their members and links alone.
        adjacency: The links, as in `fit`. The model knows them, so this only serves to name the
            nodes of a networkx graph.
        name: What names a node: a column of X or of its `obs`, or a name for each node.
        compare: What to tabulate by cluster: one or more such columns, a value for each node, or
            a data frame or dict of those.
        attributes: Other attributes of the same nodes, to take the markers from. Use it if X is
            scaled or is an embedding, to get words or the original units.
        feature_names: The names of the columns, if the attributes are a matrix.

    Returns:
        The explanation. It shows itself in a notebook.

    Raises:
        ValueError: X is not what the model was fitted on, or lacks a column that is named.

    Example:
        >>> import dcpfast
        >>> from sklearn.datasets import load_wine
        >>> X = load_wine(as_frame=True).data
        >>> model = dcpfast.GraphClustering(3, random_state=0).fit(X)
        >>> found = dcpfast.explain(model, X)
        >>> "high proline" in " ".join(found.clusters["name"])
        True
        >>> found.markers.columns[:5].tolist()
        ['cluster', 'attribute', 'effect', 'inside', 'outside']
    """
    findings = model_findings(model, X, adjacency, name, compare, attributes, feature_names)
    return Explanation(Profiles(findings))


class Explanation:
    """What `dcpfast.explain` returns. Each table is a data frame.

    Attributes:
        clusters: A row for each cluster, with its size, name, profile, typical members and
            outliers; in a network, also its hubs and bridges.
        markers: A row for each cluster and attribute that sets it apart, the most telling first.
        means: Each cluster's mean of each attribute. Of over 100, it has the leading markers.
        members: A row for each typical member, outlier, hub and bridge.
        nodes: A row for each node, with its cluster, confidence, typicality and levels.
        levels: A row for each cluster of each level, with its size, name and profile.
        comparison: A row for each compared column, cluster and value, with its count.
    """

    def __init__(self, profiles: Profiles) -> None:
        self._profiles = profiles

    @cached_property
    def clusters(self) -> pd.DataFrame:
        return tables.clusters(self._profiles)

    @cached_property
    def markers(self) -> pd.DataFrame:
        return tables.markers(self._profiles)

    @cached_property
    def means(self) -> pd.DataFrame:
        return tables.means(self._profiles)

    @cached_property
    def members(self) -> pd.DataFrame:
        return tables.members(self._profiles)

    @cached_property
    def nodes(self) -> pd.DataFrame:
        ids = pd.Index(self._profiles.findings.ids, name="node")
        return tables.results(self._profiles).set_axis(ids)

    @cached_property
    def levels(self) -> pd.DataFrame:
        return tables.levels(self._profiles)

    @cached_property
    def comparison(self) -> pd.DataFrame:
        return tables.comparison(self._profiles)

    def plot_map(self, color: str = "cluster", ax: Axes | None = None) -> Figure:
        """Draw the map of the report.

        Args:
            color: "cluster", "confidence", "typicality", a compared column or an attribute.
            ax: The axes to draw on, in place of a new figure.

        Returns:
            The figure.
        """
        from dcpfast.report.figures import map_figure  # matplotlib is slow to import

        return map_figure(self._profiles, color, ax)

    def plot_markers(self, n: int = 3, ax: Axes | None = None) -> Figure:
        """Draw a heat map of each cluster's means of the leading markers.

        Args:
            n: How many markers to take from each cluster.
            ax: The axes to draw on, in place of a new figure.

        Returns:
            The figure.

        Raises:
            ValueError: There are no markers.
        """
        from dcpfast.report.figures import markers_figure

        check_whole("n", n, 1, 100, "markers for each cluster")
        return markers_figure(self._profiles, n, ax)

    def to_html(self, path: Location) -> None:
        """Write the report, a single file that opens offline.

        Args:
            path: The file to write. One that exists is replaced.
        """
        write_atomically(Path(path), partial(write_report, profiles=self._profiles))

    def _repr_html_(self) -> str:
        return notebook_view(self._profiles)

    def __repr__(self) -> str:
        level, noun = self._profiles.chosen, self._profiles.findings.noun
        title = f"{count(level.k, 'cluster')} of {count(len(level.clusters), noun)}"
        return "\n".join([title, *tables.listing(level)])
