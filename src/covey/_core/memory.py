"""Refuses, before it is tried, an allocation that the machine cannot hold."""

import os
from pathlib import Path

import psutil

_NOT_WORTH_ASKING = 64 << 20
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> float:
    """Return the bytes of memory that the machine, or its container, has."""
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK)]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])


def require_memory(n_bytes: int, what: str, alternative: str) -> None:
    """Raise MemoryError, with the size of `what` and an alternative, if `n_bytes` cannot fit."""
    if n_bytes > _NOT_WORTH_ASKING and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f} GB. {alternative}"
        )
