"""The estimator of a user's own method."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields, make_dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
import torch

from dcpfast.core.devices import HOST
from dcpfast.core.memory_estimate import Footprint, Peak, Sizes, count_weights
from dcpfast.estimators.declarations import check_method, check_own_setting, declared_settings
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.work import values_per_row, work_of
from dcpfast.methods import Batch, Method
from dcpfast.training.context import FitContext
from dcpfast.training.schedule import Schedule
from dcpfast.training.seeding import Seeding
from dcpfast.training.trainer import Record

_USUAL_WIDTH = 256  # of a hidden layer, to guess the work of networks that are not built yet


def estimator(
    method: type[Method], /, n_clusters: int | str | None = None, **settings: Any
) -> DeepEstimator:
    """Make a scikit-learn estimator of your own method.

    Args:
        method: A subclass of `dcpfast.methods.Method`.
        n_clusters: The number of clusters, or "auto". None is the class's default, else "auto".
        **settings: Those that the class declares, `weight_decay`, and the parameters that `SCGC`
            and `DCPDEC` share, other than their layers and the weights of their losses.

    Returns:
        An estimator that is not yet fitted, with the methods and results of `SCGC`.

    Raises:
        TypeError: The class is no complete method, or has no such setting.

    Example:
        >>> import dcpfast
        >>> from dcpfast.methods import Encoder, Method, Term
        >>> class Sharpen(Method):
        ...     width: int = 32
        ...
        ...     def build(self, generator):
        ...         self.encoder = Encoder(self.widths([self.width]), generator)
        ...         self.centers = self.empty_centers()
        ...
        ...     def read_out(self, batch):
        ...         return self.encoder(batch), self.centers
        ...
        ...     def terms(self, batch):
        ...         return {"cluster": Term(1, batch.ops.cluster_kl(*self.read_out(batch))[0])}
        >>> dcpfast.estimator(Sharpen, n_clusters=3, width=64)
        Sharpen(n_clusters=3, width=64)
    """
    if n_clusters is not None:
        settings["n_clusters"] = n_clusters
    kind = estimator_class(method)
    for name in sorted(settings.keys() - kind().get_params().keys()):
        hint = f". Annotate it, as in `{name}: float = 1.0`" * method._declares(name)
        raise TypeError(f"{method.__name__} has no setting {name!r}{hint}")
    return kind(**settings)


@dataclass(repr=False, eq=False, kw_only=True)
class CustomEstimator(DeepEstimator):
    """Its defaults assume nothing of the method. `estimator_class` adds the method's settings."""

    n_clusters: int | str = field(default="auto", kw_only=False)
    init: str = "warm"
    pretrain_epochs: int | None = None  # type: ignore[assignment]
    pretrain_learning_rate: float = 1e-2
    weight_decay: float = 0.0
    batch_size: int | None = None
    cuda_graph: bool = False  # a replay would skip what `terms` does in Python

    _OWN: ClassVar[dict[str, str]]  # the annotations of the settings that only its method has
    _PRESETS: ClassVar[dict[str, dict[str, Any]]] = {}
    _BY_START: ClassVar = {"warm": {"pretrain_epochs": None}, "pretrain": {"pretrain_epochs": 50}}

    @classmethod
    def _check_settings(cls, settings: dict[str, Any]) -> None:
        super()._check_settings({k: v for k, v in settings.items() if k not in cls._OWN})
        for name in sorted(settings.keys() & cls._OWN.keys()):
            check_own_setting(name, cls._OWN[name], settings[name])

    @property
    def _takes_batches(self) -> bool:
        return True

    def _hparams(self) -> SimpleNamespace:
        own = {name: getattr(self, name) for name in self._OWN}  # as they are, whatever their names
        return SimpleNamespace(**vars(super()._hparams()) | own)

    def _schedule(self) -> Schedule:
        return replace(super()._schedule(), sampling="neighbors")

    def _memory(self, fit: Footprint) -> Iterator[Peak]:
        with Seeding(0, HOST).borrowed():  # the estimate may build the networks
            return iter([*super()._memory(fit)])

    def _work(self, sizes: Sizes) -> float:
        inputs, code = values_per_row(sizes), self.embedding_dim
        weights = count_weights(inputs, _USUAL_WIDTH, code)
        pair_width = code * (self._METHOD.is_quadratic or self.backend == "reference")
        return work_of(sizes, inputs, self._all_epochs, weights, pair_width)

    def _built(self, n_attributes: int, count: int, seed: int) -> Method:
        with Seeding(seed, HOST).borrowed():
            return super()._built(n_attributes, count, seed).float()

    def _train(
        self, method: Method, whole: Batch, context: FitContext, rng: np.random.Generator
    ) -> Record:
        seeding = Seeding(int(rng.integers(2**63)), whole.device)
        context = replace(context, callbacks=[*context.callbacks, seeding])
        with seeding.borrowed():
            return super()._train(method, whole, context, rng)

    def _state(self) -> dict[str, Any]:
        state, buffers = super()._state(), dict(self._method.named_buffers())
        state["buffers"] = [name for name in state["weights"] if name in buffers]
        self._rebuilt(state)  # so that no file is written which cannot be loaded
        return state

    def _set_weights(self, method: Method, state: dict[str, Any]) -> None:
        """Buffers may have been made or resized after `build`."""
        weights, modules = state["weights"], dict(method.named_modules())
        for name in state["buffers"]:
            path, _, leaf = name.rpartition(".")
            if path in modules:
                modules[path].register_buffer(leaf, torch.tensor(weights[name][0]))
        if odd := sorted(method.stored().keys() ^ weights.keys()):
            raise ValueError(
                f"the trained model and what {type(method).__name__}.build makes differ in "
                f"{', '.join(odd)}. The class must be the one that was trained, and must add or "
                "drop no network after build, unless its `stored` leaves that one out"
            )
        method.set_weights(weights)

    def __reduce__(self) -> tuple[Any, ...]:
        """No module holds the class, so a pickle names the method in its place."""
        return estimator, (self._METHOD,), self.__getstate__()


def estimator_class(method: Any) -> type[CustomEstimator]:
    check_method(method)
    return _class_of(method)


@cache
def _class_of(method: type[Method]) -> type[CustomEstimator]:
    shared = {shared.name for shared in fields(CustomEstimator)}
    declared, added = declared_settings(method, shared), []
    own = {name: kind for name, kind in declared.items() if name not in shared}
    for name, kind in declared.items():
        default = getattr(method, name)
        is_taken = hasattr(CustomEstimator, name) or hasattr(Method, name) or name.endswith("_")
        if name in own and (is_taken or name in ("n_attributes", "hparams", "training")):
            raise TypeError(f"{method.__name__} cannot have a setting named {name}; rename it")
        if name in own:
            check_own_setting(name, "Any", default)
        default = tuple(default) if isinstance(default, list) else default
        added.append((name, kind, field(default=default, kw_only=name != "n_clusters")))
    namespace = {
        "__doc__": method.__doc__ or f"The estimator of {method.__name__}.",
        "_NAME": f"{method.__module__}:{method.__name__}",
        "_METHOD": method,
        "_OWN": own,
    }
    return make_dataclass(
        method.__name__, added, bases=(CustomEstimator,), namespace=namespace, repr=False, eq=False
    )
