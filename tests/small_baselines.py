"""Each baseline with narrow layers and few epochs."""

from dcpfast import baselines
from dcpfast.estimators.catalog import METHODS

NAMES = [name for name, kind in METHODS.items() if kind.__name__ in baselines.__all__]
TRAINED = [name for name in NAMES if name != "kmeans"]
_SMALL = {
    "n_clusters": 3,
    "hidden": (12, 16),
    "graph_hidden": 12,
    "embedding_dim": 4,
    "n_components": 6,
    "epochs": 3,
    "pretrain_epochs": 1,
    "n_init": 1,
    "random_state": 0,
}


def small(name, **settings):
    """Settings that the method lacks are left out."""
    known = METHODS[name]().get_params()
    return METHODS[name](**{k: v for k, v in (_SMALL | settings).items() if k in known})
