"""All that knows of torch.distributed: the ranks, and the ops on rows that they share out."""

from dcpfast.distributed.ranks import has_ranks, joined_team
from dcpfast.distributed.shared_ops import ops_for

__all__ = ["has_ranks", "joined_team", "ops_for"]
