"""Refuse a job that would not fit in memory, before it starts."""

from pathlib import Path

import psutil

# Smaller jobs are not worth the look.
NEGLIGIBLE_BYTES = 2**26
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_memory() -> float:
    """Bytes that this process can still take, within its own and its container's limits."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        room.append(cap - used.vms)
    if CONTAINER_LIMIT.exists() and (text := CONTAINER_LIMIT.read_text().strip()).isdigit():
        room.append(int(text) - used.rss)
    return max(min(room), 0)


def has_memory(n_bytes: float) -> bool:
    return n_bytes < NEGLIGIBLE_BYTES or n_bytes <= available_memory()


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """`job` is the subject of a sentence, and `remedy` a whole sentence."""
    if not has_memory(n_bytes):
        raise MemoryError(
            f"{job[:1].upper()}{job[1:]} needs about {n_bytes / 2**30:,.1f} GiB of memory, but "
            f"{available_memory() / 2**30:,.1f} GiB is free. {remedy}"
        )
