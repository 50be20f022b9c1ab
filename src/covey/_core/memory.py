"""Refuses, before it is tried, an allocation that the machine cannot hold."""

import math
import os
import sys
from pathlib import Path

_NOT_WORTH_ASKING = 64 << 20
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_limit() -> float:
    """Return the bytes of memory that the machine, or its container, has."""
    if sys.platform == "win32":  # it never promises memory that it lacks, so allocation fails cleanly
        return math.inf
    limits = [path.read_text().strip() for path in _CONTAINER_LIMITS if os.access(path, os.R_OK)]
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(int(limit) for limit in limits if limit.isdecimal())])


def require_memory(n_bytes: int, what: str, alternative: str) -> None:
    """Raise MemoryError, with the size of `what` and an alternative, if `n_bytes` cannot fit."""
    if n_bytes > _NOT_WORTH_ASKING and n_bytes > (limit := memory_limit()):
        raise MemoryError(
            f"{what} would take {n_bytes / 1e9:,.1f} GB, and there are {limit / 1e9:,.1f} GB. {alternative}"
        )
