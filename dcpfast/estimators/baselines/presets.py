"""Every baseline has a preset for each of the papers' data sets, even if it changes nothing."""

from typing import Any

Presets = dict[str, dict[str, Any]]

_NAMES = ("citeseer", "cora", "pubmed", "acm", "dblp", "usps", "hhar", "reuters", "lfr", "lfr-10")


def presets(*layers: Presets, **own: dict[str, Any]) -> Presets:
    """Later settings replace earlier ones."""
    return {
        name: {key: value for layer in (*layers, own) for key, value in layer.get(name, {}).items()}
        for name in _NAMES
    }


NEIGHBORS = presets(usps={"knn": 3}, hhar={"knn": 5}, reuters={"knn": 3})
SLOW = presets(
    citeseer={"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
    reuters={"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
)
