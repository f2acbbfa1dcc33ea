"""Picks the reader for a data set."""

from pathlib import Path

from dcpfast.io.dataset import Dataset
from dcpfast.io.locate import locate
from dcpfast.io.npz import read_npz
from dcpfast.io.text import read_attributes, with_lists


def read_dataset(path: Path, edges: str | None = None, labels: Path | None = None) -> Dataset:
    """`edges` and `labels` replace the data set's own. `edges` may name a matrix in an archive."""
    files = locate(path)
    links = Path(edges) if edges else files.links
    if files.attributes.suffix.lower() != ".npz":
        data = read_attributes(files.attributes)
    elif links and not links.exists():
        data, links = read_npz(files.attributes, edges), None
    else:
        data = read_npz(files.attributes)
    return with_lists(data, links, labels or files.labels)
