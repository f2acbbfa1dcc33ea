"""Refuses work that cannot fit in memory, before it allocates."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import torch

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# For cgroups v2 and v1: the files of the limit and the usage, and the prefix in memory.stat.
_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def require(n_bytes: float, what: str, remedy: str) -> None:
    """`what` is the subject of "needs", and `remedy` a sentence."""
    require_of(available(), n_bytes, what, remedy)


def require_of(free: float, n_bytes: float, what: str, remedy: str) -> None:
    """The same for any memory, such as a GPU's, that has `free` bytes."""
    if n_bytes > free:
        raise MemoryError(
            f"{what} needs about {_amount(n_bytes)}, and {_amount(free)} are available. {remedy}"
        )


def has_run_out(error: RuntimeError) -> bool:
    """torch reports a failed allocation on the CPU as a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error)


def available() -> int:
    """The bytes that this process can still take without swapping, failing or being killed."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_cgroup_rooms()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - process.memory_info().vms)
    return max(0, min(rooms))


def free_on(gpu: torch.device) -> int:
    """What torch's allocator has cached is free to this process too."""
    cached = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + cached


def _cgroup_rooms() -> Iterator[int]:
    """Any group above this one may set a limit. A container sees its own group as the root."""
    lines = _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller in _FILES:
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such group, or the limit is "max"
                    yield _room_in(_CGROUPS / controller / folder, *_FILES[controller])


def _room_in(folder: Path, limit: str, usage: str, prefix: str) -> int:
    room = int((folder / limit).read_text()) - int((folder / usage).read_text())
    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    # The usage counts cached files, which the kernel drops when it needs the room.
    return room + sum(int(counts.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))


def _amount(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:,.0f} MB"
