"""The limits on memory and CPUs that the system, a container, Slurm or systemd sets."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ROOT = Path("/")


def memory_limit() -> float:
    """Bytes: the least of physical memory, the address-space limit and the cgroups' limits."""
    limits = [math.inf]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            limits.append(address_space)
    for group in _cgroups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def cpu_limit() -> float:
    """How many CPUs' time the cgroups allow, rounded up. Infinite if they set no quota."""
    limits = [math.inf]
    for group in _cgroups("cpu"):
        quota_and_period = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota_and_period) == 2:  # no quota is "max" or -1
            limits.append(math.ceil(quota_and_period[0] / quota_and_period[1]))
    return min(limits)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits all bind.

    Version 2 has one tree, and version 1 one for each controller. A container that sees only its
    own group finds it at the top, and the folders below that are absent.
    """
    for line in _text(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            tree = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
            group = PurePosixPath(path.lstrip("/"))
            yield from (tree / folder for folder in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    return [int(word) for word in _text(path).split() if word.isdecimal()]


def _text(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
