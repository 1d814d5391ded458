"""Refuse a job that would not fit in memory, before it starts."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

# Smaller jobs are not worth the look.
NEGLIGIBLE_BYTES = 2**26
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By version of Linux's control groups: the folder under CGROUPS, the file with the limit, and the
# entry of memory.stat for what the group's processes hold that cannot be reclaimed.
VERSIONS = (("", "memory.max", "anon"), ("memory", "memory.limit_in_bytes", "total_rss"))


def available_memory() -> float:
    """Bytes that this process can still take, within its own and its container's limits."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        room.append(cap - used.vms)
    room += [limit - max(held, used.rss) for limit, held in _group_limits()]
    return max(min(room), 0)


def _group_limits() -> Iterator[tuple[int, int]]:
    """Each limit on the process's control group or one above it, and how much of it is taken."""
    lines = (line.split(":", 2) for line in _text(MEMBERSHIP).splitlines())
    paths = {name: path for _, names, path in lines for name in names.split(",")}
    for controller, file, entry in VERSIONS:
        own = PurePosixPath(paths.get(controller, "").lstrip("/"))
        for group in (own, *own.parents):
            folder = CGROUPS / controller / group
            if (limit := _text(folder / file).strip()).isdigit():
                held = re.search(rf"^{entry} (\d+)", _text(folder / "memory.stat"), re.MULTILINE)
                yield int(limit), int(held[1]) if held else 0


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def has_memory(n_bytes: float) -> bool:
    return n_bytes < NEGLIGIBLE_BYTES or n_bytes <= available_memory()


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """`job` is the subject of a sentence, and `remedy` a whole sentence."""
    if not has_memory(n_bytes):
        raise MemoryError(
            f"{job[:1].upper()}{job[1:]} needs about {n_bytes / 2**30:,.1f} GiB of memory, but "
            f"{available_memory() / 2**30:,.1f} GiB is free. {remedy}"
        )
