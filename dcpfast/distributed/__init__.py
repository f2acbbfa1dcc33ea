"""All that knows of torch.distributed: the ranks, and the ops on rows that they share out."""

from dcpfast.distributed.losses import ops_for
from dcpfast.distributed.ranks import has_ranks, joined_team

__all__ = ["has_ranks", "joined_team", "ops_for"]
