"""Generated data in the shape of users' own: a table of people with their links, and cells."""

import numpy as np
import pandas as pd
import scipy.sparse as sp

_TOPICS = [["sea", "boats", "tides"], ["goats", "peaks", "snow"], ["trams", "cafes", "jazz"]]


def people(n=90, seed=0):
    """Return a table of nodes and one of links. The column `group` holds the three classes."""
    rng = np.random.default_rng(seed)
    groups, ids = np.arange(n) % 3, np.array([f"p{seed}-{i}" for i in rng.permutation(n)])
    days = pd.to_timedelta(rng.integers(900, size=n), "D")
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age": (rng.normal(30 + 15 * groups, 4)).round().astype(int),
            "income": rng.normal(30_000 + 20_000 * (groups == 1), 4000).round(2),
            "city": np.array(["Köln", "New York", "Oslo"])[groups],
            "joined": (pd.Timestamp("2020-01-01") + days).strftime("%Y-%m-%d"),
            "bio": [
                f"likes {', '.join(rng.choice(_TOPICS[g], 3))} and {i}"
                for i, g in enumerate(groups)
            ],
            "group": np.array(["coast", "hills", "town"])[groups],
        }
    )
    sources = np.tile(np.arange(n), 4)
    targets = (sources + 3 * rng.integers(1, n // 3, len(sources))) % n
    weights = rng.uniform(0.5, 3, len(sources)).round(2)
    return nodes, pd.DataFrame({"source": ids[sources], "target": ids[targets], "weight": weights})


def cells(n=90, seed=0):
    """Raw counts of three types of cells, at very different depths, in three patches of a slide."""
    import anndata

    rng = np.random.default_rng(seed)
    types = np.arange(n) % 3
    rates = np.where(types[:, None] == np.arange(30) % 3, 4, 0.3) * rng.uniform(1, 9, (n, 1))
    return anndata.AnnData(
        sp.csr_matrix(rng.poisson(rates), dtype=np.float32),
        obs=pd.DataFrame({"cell_type": np.array([*"BTM"])[types]}, [f"c{i}-1" for i in range(n)]),
        var=pd.DataFrame(index=[f"G{gene}" for gene in range(30)]),
        obsm={"spatial": rng.random((n, 2)) + 2 * types[:, None]},
    )
