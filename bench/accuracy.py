"""`python -m bench.accuracy` prints each method's accuracy on the public graphs, as a table.

Every run starts from random weights, uses the paper's preset where there is one, and is scored at
its last epoch.
"""

import argparse
from statistics import mean

from dcpfast.estimators import METHODS
from dcpfast.io.read import read_dataset
from dcpfast.metrics import label_scores
from tests.support import PUBLIC_FILES

GRAPHS = ["cora", "citeseer", "acm", "dblp", "usps", "lfr_mu60"]


def accuracy(method, name, seed, precision):
    data = read_dataset(PUBLIC_FILES / "data" / f"{name}.npz")
    kind, preset = METHODS[method], name.partition("_")[0]
    settings = {
        "n_clusters": int(data.labels.max()) + 1,
        "random_state": seed,
        "precision": precision,
    }
    model = kind.from_preset(preset, **settings) if preset in kind._PRESETS else kind(**settings)
    clusters = model.fit_predict(data.attributes, adjacency=data.links)
    return label_scores(data.labels, clusters)["acc"]


def cell(scores):
    spread = f" ({min(scores):.3f} to {max(scores):.3f})" if len(scores) > 1 else ""
    return f"{mean(scores):.3f}{spread}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", default=GRAPHS)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--precision", default="fp32")
    asked = parser.parse_args()
    print(f"| Graph | {' | '.join(asked.methods)} |\n|---|{'--:|' * len(asked.methods)}")
    for name in asked.graphs:
        cells = (
            cell([accuracy(m, name, seed, asked.precision) for seed in asked.seeds])
            for m in asked.methods
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
