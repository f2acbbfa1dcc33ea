"""The data and settings behind the stored files. The data draws no random numbers."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dcpfast import DCPDEC, SCGC, GraphClustering, SCGCStar
from dcpfast.preprocessing.columns.base import Expression
from tests.small_baselines import NAMES, small

FOLDER = Path(__file__).parent
N, N_NEW = 36, 6

_nodes, _columns = np.arange(N + N_NEW), np.arange(6)
_classes = _nodes % 3
_x = 2 * (_classes[:, None] == _columns % 3) + np.sin(np.outer(_nodes + 1, _columns + 1.3)) / 2
_links = np.isin(abs(_nodes[:, None] - _nodes), (3, 6, 15)).astype(float)
_table = pd.DataFrame(
    {
        "height": 150 + 10 * _x[:, 0],
        "team": np.array(["red", "green", "blue"])[_classes],
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * _classes + _nodes, unit="D"),
        "bio": [
            f"likes {('hot strong tea', 'long mountain walks', 'old jazz records')[n % 3]} n{n}"
            for n in _nodes
        ],
    }
)
_counts = (3 * (_x[:, np.arange(33) % 6] + 1) + np.cos(np.outer(_nodes, range(33)))).astype(
    int
) // 2
_cells = [Expression(part, np.arange(33).astype(str)) for part in (_counts[:N], _counts[N:])]
_numbers = pd.DataFrame(_x * [1, 1, 5, 1, 1, 1]).add_prefix("measure ")
X, A = _x[:N], _links[:N, :N]


def _sections(names):
    """Each is a grid of two halves, in which the same types mix in other shares."""
    from anndata import AnnData

    cells, side = np.arange(60 * len(names)), np.arange(60 * len(names)) % 10 // 5
    types = np.where(np.sin(cells**2) > -0.3, side, 2)
    x = 3 * (types[:, None] == _columns % 3) + np.sin(np.outer(cells + 1, _columns + 1.3) ** 2)
    x += np.repeat([np.cos(ord(name) * _columns) for name in names], 60, axis=0) - 1
    obs = pd.DataFrame({"library_id": np.repeat([*names], 60)}, cells.astype(str))
    positions = np.c_[cells % 10, cells // 10 % 6] + np.sin(np.outer(cells, [1, 2])) / 5
    return AnnData(x, obs, obsm={"spatial": positions})


class Case(NamedTuple):
    estimator: Callable[[], Any]
    x: Any = X
    links: Any = A
    new_x: Any = _x[N:]
    new_links: Any = _links[N:, N:]


_SMALL = {"n_clusters": 3, "hidden": 8, "epochs": 10, "n_init": 2, "random_state": 0}
_WARM = _SMALL | {"embedding_dim": 4, "pretrain_epochs": 10, "pretrain_learning_rate": 0.02}
_PAPER = _WARM | {"init": "pretrain"}
_auto = partial(GraphClustering, **_SMALL | {"hidden": 2})
CASES = {
    "auto": Case(_auto, new_links=_links[N:]),
    "auto-links": Case(_auto, x=None, new_x=None, new_links=_links[N:]),
    "auto-study": Case(
        partial(_auto, n_clusters=2, spatial=True), _sections("ab"), None, _sections("c"), None
    ),
    "scgc-genes": Case(partial(SCGC, **_PAPER), _cells[0], A, _cells[1], None),
    "dcp-dec": Case(partial(DCPDEC, **_PAPER, graph_hidden=8)),
    "dcp-dec-warm": Case(partial(DCPDEC, **_WARM, graph_hidden=8)),
    "scgc": Case(partial(SCGC, **_PAPER), new_links=None),
    "scgc-star-table": Case(partial(SCGCStar, **_PAPER), _table[:N], A, _table[N:], None),
    "scgc-frame": Case(partial(SCGC, **_PAPER), _numbers[:N], A, _numbers[N:], None),
    "sdcn-empty": Case(partial(small, "sdcn", n_clusters=8, hidden=4)),  # some end without a node
}
CASES |= {
    name: Case(partial(small, name, hidden=4, graph_hidden=4, n_components=3)) for name in NAMES
}

IDENTITY = {"method": "dcp-dec", "settings": {"epochs": 10}}
STOPPED_STEP = 24  # the fourth of the joint training
resumable = CASES["dcp-dec"].estimator
