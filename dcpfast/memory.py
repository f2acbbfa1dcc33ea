"""Refuses work that cannot fit in memory, before it allocates."""

import psutil


def require(n_bytes: float, what: str, remedy: str) -> None:
    """`what` is the subject of "needs", and `remedy` a sentence."""
    if n_bytes > (available := psutil.virtual_memory().available):
        raise MemoryError(
            f"{what} needs about {n_bytes / 1e9:,.1f} GB, and {available / 1e9:,.1f} GB are "
            f"available. {remedy}"
        )
