"""What explaining a fit and writing its report add to it."""

from time import perf_counter

import numpy as np
import pytest

from bench.synthetic import CLUSTERS, planted
from dcpfast import GraphClustering, explain


@pytest.mark.parametrize("case", [10**6])
def test_explaining(row, device, tmp_path, case):
    with np.load(planted(case)) as arrays:
        x, links = arrays["x"], arrays["edge_index"]
    times = [perf_counter()]
    model = GraphClustering(CLUSTERS, device=device, random_state=0).fit(x, adjacency=links)
    times.append(perf_counter())
    found = explain(model, x)
    assert found.markers["cluster"].nunique() == len(found.clusters) == CLUSTERS
    times.append(perf_counter())
    found.to_html(page := tmp_path / "report.html")
    times.append(perf_counter())
    row |= dict(zip(["fit", "explain", "page"], np.diff(times).tolist(), strict=True))
    row |= {"title": f"{case:,} planted nodes", "page_megabytes": page.stat().st_size / 1e6}
