"""A fitted recipe as a model file holds it. A change to the keys needs a new version."""

from typing import Any

import torch

from dcpfast.auto.embedding import Embedder
from dcpfast.auto.features import Features
from dcpfast.auto.mixture import Mixture
from dcpfast.auto.network import Auto
from dcpfast.auto.pipeline import AutoModel
from dcpfast.auto.reduction import NystroemPCA, Reduction
from dcpfast.auto.rows import PCA
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import Sources

State = dict[str, Any]

# In the order of each tuple's fields.
_KEYS: dict[type, tuple[str, ...]] = {
    PCA: ("origin", "axes", "variances"),
    Reduction: ("columns", "scales", "origin", "bounds", "axes"),
    Sources: ("uses_attributes", "link_share"),
    Smoothing: ("borrowed", "restart"),
    Mixture: ("means", "weights", "priors", "offsets", "shared"),
}


def state_of(recipe: AutoModel) -> State:
    embedder = recipe.embedder
    return {
        "backend": embedder.method.backend,
        "features": recipe.features and _state_of_features(recipe.features),
        "sources": _named(recipe.sources),
        "smoothing": _named(embedder.smoothing),
        "origin": embedder.origin,
        "scale": embedder.scale,
        "weights": embedder.method.weights(),
        "components": _named(embedder.components),
        "link_means": embedder.link_means,
        "mixture": {key: part.numpy() for key, part in _named(recipe.mixture).items()},
        "rows": recipe.rows,
        "coordinates": recipe.coordinates,
        "embedding": recipe.embedding,
    }


def recipe_from(state: State, device: torch.device) -> AutoModel:
    embedder = Embedder(
        _tuple(Smoothing, state["smoothing"]),
        state["origin"],
        state["scale"],
        Auto.with_weights(state["weights"], state["backend"]).to(device),
        _tuple(PCA, state["components"]),
        state["link_means"],
    )
    return AutoModel(
        state["features"] and _features_from(state["features"]),
        _tuple(Sources, state["sources"]),
        embedder,
        Mixture(*map(torch.tensor, _tuple(Mixture, state["mixture"]))),
        state["rows"],
        state["coordinates"],
        state["embedding"],
    )


def _state_of_features(features: Features) -> State:
    state = {
        "reduction": _named(features.reduction),
        "lift": None,
        "leading": _named(features.leading),
        "knn": features.knn,
        "metric": features.metric,
    }
    if lift := features.lift:
        state["lift"] = {
            "landmarks": lift.landmarks,
            "bandwidth": lift.bandwidth,
            "components": _named(lift.components),
        }
    return state


def _features_from(state: State) -> Features:
    if lift := state["lift"]:
        lift = NystroemPCA(lift["landmarks"], lift["bandwidth"], _tuple(PCA, lift["components"]))
    reduction, leading = _tuple(Reduction, state["reduction"]), _tuple(PCA, state["leading"])
    return Features(reduction, lift, leading, state["knn"], state["metric"])


def _named(values: tuple[Any, ...]) -> State:
    return dict(zip(_KEYS[type(values)], values, strict=True))


def _tuple(kind: type, state: State) -> Any:
    return kind(*(state[key] for key in _KEYS[kind]))
