"""How long, how fast and in which batches a method trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Schedule:
    """Each field is the estimator's parameter of that name."""

    epochs: int
    learning_rate: float
    n_init: int
    precision: str = "fp32"
    cuda_graph: bool = False
    verbose: bool = False
    batch_size: int | None = None  # None for the whole graph
    sampling: str | None = None  # how batches get their links; None if they need none
    weight_decay: float = 0
    pretrain_epochs: int | None = 0  # None goes on until a warm start is learned
    pretrain_learning_rate: float = 1e-3
    pretrain_batch_size: int = 256
