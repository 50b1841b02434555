"""A container's CPU quota, which OpenMP does not see."""

import contextlib
from math import ceil


def cores_in_quota(root: str = "/sys/fs/cgroup") -> int | None:
    """Under either version of cgroups; None without a quota."""
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):
            words = []
            for name in files:
                with open(f"{root}/{name}") as file:
                    words += file.read().split()
            quota, period = map(int, words)
            if quota > 0:
                return ceil(quota / period)
    return None
