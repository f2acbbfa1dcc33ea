"""The names of the methods and of the public data sets. A command checks them before it imports."""

from difflib import get_close_matches

METHOD_NAMES = (
    *("auto", "dcp-dec", "scgc", "scgc-star", "kmeans", "ae", "dec", "idec"),
    *("gae", "vgae", "arga", "daegc", "sdcn", "agcn", "dfcn"),
)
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
