"""The names of methods, public data sets and exports. A command checks them before it imports."""

from difflib import get_close_matches

METHOD_NAMES = (
    *("auto", "dcp-dec", "scgc", "scgc-star", "kmeans", "ae", "dec", "idec"),
    *("gae", "vgae", "arga", "daegc", "sdcn", "agcn", "dfcn"),
)
# Those of the default method. Only its class knows their meanings and defaults.
AUTO_SETTINGS = (
    *("n_clusters", "max_clusters", "use", "hidden", "tau", "epochs", "learning_rate"),
    *("batch_size", "n_init", "knn", "knn_metric", "scale", "layer", "use_rep", "batch_key"),
    *("spatial", "backend", "precision", "device", "cuda_graph", "random_state", "verbose"),
)
EXPORT_SUFFIXES = (".xlsx", ".csv", ".parquet", ".graphml", ".gexf")
DATASET_NAMES = (
    *("digits", "cora", "citeseer", "pubmed", "acm", "dblp", "wiki", "amazon_photo"),
    *("blogcatalog", "coauthor_physics", "usps", "lfr_mu60", "lfr_mu80", "hhar", "reuters"),
)


def dataset_hint(unknown: str) -> str:
    unknown = unknown.lower()
    near = [name for name in DATASET_NAMES if len(unknown) > 2 and unknown in name]
    if near := near or get_close_matches(unknown, DATASET_NAMES, cutoff=0.66):
        return f"Did you mean {' or '.join(near)}?"
    return f"The names are {', '.join(DATASET_NAMES)}."
