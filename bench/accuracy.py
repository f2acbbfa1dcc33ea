"""`python -m bench.accuracy TABLE` prints the figures in docs/results/accuracy.md.

Every run is scored at its last epoch. The labels give it the number of clusters, and nothing else.
"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.metrics.cluster import contingency_matrix

from bench import classics, suite
from dcpfast import GraphClustering, datasets
from dcpfast.auto.settings import Settings
from dcpfast.core.metrics import UNLABELLED, best_matching, label_scores
from dcpfast.estimators.catalog import METHODS
from dcpfast.experiments.runs import Run
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.links import undirected
from tests.support import PUBLIC_FILES, rewired

GRAPHS = [
    "cora", "citeseer", "pubmed", "acm", "dblp", "usps", "amazon_photo", "wiki", "blogcatalog",
    "coauthor_physics", "lfr_mu60", "lfr_mu80",
]  # fmt: skip
NO_SMOOTHING = Settings(borrowed=0, borrowed_if_noisy=0, restart_range=(1, 1))
PAPERS = ["cora", "citeseer", "acm", "dblp", "usps", "lfr_mu60"]


@cache
def load(name):
    """Return the attributes, the links or None, and the labels."""
    if name == "digits":
        return datasets.load(name)
    data = read_dataset(PUBLIC_FILES / "data" / f"{name}.npz")
    links = undirected(data.links, None)
    return as_attributes(data.attributes), links, data.labels


def n_classes(labels):
    return int(labels.max()) + 1


def fit(x, links, labels, seed, kind=GraphClustering, **settings):
    settings = {"n_clusters": n_classes(labels), "random_state": seed} | settings
    return kind(**settings).fit(x, adjacency=links)


@cache
def usual(name, seed):
    return fit(*load(name), seed)


def score(name, clusters, metric="acc"):
    return label_scores(load(name)[2], clusters)[metric]


def auto(name, seed, metric="acc"):
    return score(name, usual(name, seed).labels_, metric)


def classic(method, name, seed, metric="acc"):
    x, links, labels = load(name)
    return score(name, method(x, links, n_classes(labels), seed), metric)


def changed(name, seed, constants=None, **settings):
    """`constants` replaces the default's `Settings`."""
    kind = type("Changed", (GraphClustering,), {"_SETTINGS": constants or Settings()})
    return score(name, fit(*load(name), seed, kind, **settings).labels_)


def classes_of(clusters, labels):
    """Return the class that ACC's matching gives each cluster."""
    known = labels != UNLABELLED
    rows, columns = best_matching(contingency_matrix(labels[known], clusters[known]))
    classes = np.full(clusters.max() + 1, -2)
    classes[np.unique(clusters[known])[columns]] = np.unique(labels[known])[rows]
    return classes


def auroc(name, seed):
    model, labels = usual(name, seed), load(name)[2]
    right, known = classes_of(model.labels_, labels)[model.labels_] == labels, labels != UNLABELLED
    return roc_auc_score(right[known], model.confidence_[known])


@cache
def counted(name, seed):
    return fit(*load(name), seed, n_clusters="auto")


def shuffled(name, seed):
    x, links, labels = load(name)
    order = np.random.default_rng(seed).permutation(len(labels))
    model = fit(x[order], None if links is None else links[order][:, order], labels, seed)
    return label_scores(labels[order], model.labels_)["acc"]


def links_alone(name, seed):
    return score(name, fit(None, *load(name)[1:], seed).labels_, "nmi")


def with_links(make, name, seed):
    x, links, labels = load(name)
    return score(name, fit(x, make(links, seed), labels, seed).labels_)


@cache
def new_nodes(name, seed):
    """Fit on four fifths. Return the ACC of the rest, with their links and without."""
    x, links, labels = load(name)
    order = np.random.default_rng(seed).permutation(len(labels))
    old, new = np.split(order, [len(order) * 4 // 5])
    model = fit(x[old], links[old][:, old], labels, seed)
    classes = classes_of(model.labels_, labels[old])
    found = (model.predict(x[new], adjacency=a) for a in (links[new][:, order], None))
    return [np.mean((classes[c] == labels[new])[labels[new] != UNLABELLED]) for c in found]


def paper(method, name, seed, **settings):
    x, links, labels = load(name)
    model = Run(name, method, seed, settings | {"n_clusters": n_classes(labels)}).estimator()
    return score(name, model.fit_predict(x, adjacency=links))


def by_default(method, name, seed):
    model = fit(*load(name), seed, METHODS[method])
    if model.n_clusters_ < model.n_clusters:
        raise SystemExit(f"{method} ends with an empty cluster on {name}, seed {seed}")
    return score(name, model.labels_)


def in_batches(parts, run, name, seed, **settings):
    return run(name, seed, batch_size=-(-len(load(name)[2]) // parts), **settings)


def batched(run, **settings):
    sizes = {"Whole graph": 1, "An eighth": 8, "A 32nd": 32}
    return {title: partial(in_batches, parts, run, **settings) for title, parts in sizes.items()}


def papers(run=paper, **settings):
    return {method: partial(run, method, **settings) for method in ("dcp-dec", "scgc", "scgc-star")}


TABLES = {
    "suite": ([*suite.FILES], suite.OURS),
    "suite-rivals": ([*suite.FILES], suite.RIVALS),
    "main": (
        [*GRAPHS, "digits"],
        {"auto": auto} | {title: partial(classic, f) for title, f in classics.METHODS.items()},
    ),
    "ablation": (
        GRAPHS,
        {
            "auto": auto,
            "No training": partial(changed, epochs=0),
            "No smoothing": partial(changed, constants=NO_SMOOTHING),
            "Even links": partial(changed, constants=Settings(link_tolerance=np.inf)),
            "No merging": partial(changed, constants=Settings(splits=(1,))),
            "No dendrograms": partial(changed, constants=Settings(tracing=np.inf)),
            "No vote": partial(changed, constants=Settings(voting=1e-6)),
            "k-means read-out": lambda name, seed: score(
                name,
                classics.kmeans(usual(name, seed).embedding_, usual(name, seed).n_clusters_, seed),
            ),
        },
    ),
    "trust": (
        [*GRAPHS, "digits"],
        {
            "Classes": lambda name, _: n_classes(load(name)[2]),
            "K found": lambda *run: counted(*run).n_clusters_,
            "NMI, K found": lambda name, seed: score(name, counted(name, seed).labels_, "nmi"),
            "NMI, K given": partial(auto, metric="nmi"),
            "AUROC": auroc,
            "Stability": lambda *run: usual(*run).quality_["stability"],
        },
    ),
    "order": (GRAPHS, {"auto": auto, "Nodes shuffled": shuffled}),
    "sources": (
        GRAPHS,
        {
            "Links alone": links_alone,
            "Spectral": partial(classic, classics.spectral, metric="nmi"),
            "Plain spectral": partial(classic, classics.plain_spectral, metric="nmi"),
            "No links": partial(with_links, lambda *_: None),
            "Links rewired": partial(with_links, rewired),
            "k-means": partial(classic, classics.on_attributes),
        },
    ),
    "new": (
        GRAPHS,
        {
            "With links": lambda *run: new_nodes(*run)[0],
            "Without": lambda *run: new_nodes(*run)[1],
        },
    ),
    "batches": (GRAPHS, batched(changed)),
    "dcp-dec-batches": (PAPERS, batched(partial(paper, "dcp-dec"))),
    "scgc-star-batches": (PAPERS, batched(partial(paper, "scgc-star"))),
    "uniform-batches": (PAPERS, batched(partial(paper, "scgc-star"), sampling="uniform")),
    "papers": (PAPERS, papers()),
    "defaults": (GRAPHS, {"Start": auto} | papers(by_default)),
    "bf16": (PAPERS, papers(precision="bf16")),
}


def cell(values):
    if isinstance(values[0], int):
        return " to ".join(map(str, sorted({min(values), max(values)})))
    spread = f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    return f"{np.mean(values):.3f}{spread}"


def print_table(names, columns, seeds):
    print(f"| Data | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    rows = {}
    for name in names:
        rows[name] = [[measure(name, seed) for seed in seeds] for measure in columns.values()]
        print(f"| {name} | {' | '.join(map(cell, rows[name]))} |", flush=True)
    for title, members in ({"Mean": GRAPHS} | suite.groups()).items():
        if len(present := [rows[name] for name in members if name in rows]) > (title == "Mean"):
            means = zip(present[0], np.mean(present, axis=0), strict=True)
            cells = ("" if isinstance(first[0], int) else cell(mean) for first, mean in means)
            print(f"| {title} ({len(present)}) | {' | '.join(cells)} |")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default="main", choices=TABLES)
    parser.add_argument("--data", nargs="+", help="the rows, if not all")
    parser.add_argument("--columns", nargs="+", help="their titles, if not all")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    asked = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for table in np.atleast_1d(asked.tables):
        names, columns = TABLES[table]
        wanted = {title: columns[title] for title in asked.columns or columns}
        print_table(asked.data or names, wanted, asked.seeds)
