"""Reads control groups, v1 and v2. A group is also bound by each of its ancestors' limits."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from envdoctor.base.files import Unreadable, read_bytes, text_or_empty
from envdoctor.model.declarations import probe

_UNLIMITED = 1 << 60  # v1 writes "no limit" as a number near 2**63


class Limit(NamedTuple):
    most: int
    used: int
    file: str
    """The file that sets it."""

    @property
    def left(self) -> int:
        return max(0, self.most - self.used)


class Cgroup(NamedTuple):
    """This process's limits. Each is None where nothing sets it, as outside Linux."""

    memory: Limit | None = None
    """The lowest limit, in bytes. `used` leaves out the page cache, which gives way."""
    processes: Limit | None = None
    """Threads count too."""
    cpus: float | None = None
    cpus_file: str = ""


@probe
def find_cgroup() -> Cgroup:
    return read_cgroup()


def read_cgroup(proc: str = "/proc/self") -> Cgroup:
    groups = _Groups(proc)
    limits = _memory_limits(groups.folders("memory"))
    memory = min(limits, key=lambda limit: (limit.most, -limit.used), default=None)
    processes = min(_process_limits(groups.folders("pids")), key=lambda x: x.left, default=None)
    cpus, cpus_file = min(_cpu_quotas(groups.folders("cpu")), default=(None, ""))
    return Cgroup(memory, processes, cpus, cpus_file)


def oom_kills(proc: str = "/proc/self") -> int | None:
    """Returns how many processes the kernel has killed for memory in this group, if known."""
    for folder in _Groups(proc).folders("memory"):
        for name in ("memory.events", "memory.oom_control"):
            if (kills := _counters(f"{folder}/{name}").get("oom_kill")) is not None:
                return kills
    return None


class _Mount(NamedTuple):
    point: str
    root: str = "/"
    """The group that is mounted there."""
    kind: str = ""
    options: tuple[str, ...] = ()


def _cgroup_mounts(table: str) -> Iterator[_Mount]:
    """Yields them oldest first. The format is in proc_pid_mountinfo(5)."""
    try:
        lines = os.fsdecode(read_bytes(table)).split("\n")
    except Unreadable:
        return
    for line in lines:
        own, _, shared = line.partition(" - ")
        first, last = own.split(" "), shared.split(" ")
        if len(first) > 4 and len(last) > 2 and last[0].startswith("cgroup"):
            root, point = map(_unescaped, first[3:5])
            yield _Mount(point, root, last[0], tuple(last[2].split(",")))


def _unescaped(field: str) -> str:
    if "\\" not in field:
        return field
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), field)


class _Groups:
    def __init__(self, proc: str) -> None:
        self._mounts = list(_cgroup_mounts(f"{proc}/mountinfo"))
        rows = (line.split(":", 2) for line in text_or_empty(f"{proc}/cgroup").splitlines())
        self._paths = {name: row[2] for row in rows if len(row) == 3 for name in row[1].split(",")}

    def folders(self, controller: str) -> list[str]:
        """Returns this process's group and the ancestors that can be seen, innermost first."""
        path = self._paths.get(controller, self._paths.get("", "/"))
        if controller in self._paths:
            mounts = [m for m in self._mounts if m.kind == "cgroup" and controller in m.options]
        else:
            mounts = [m for m in self._mounts if m.kind == "cgroup2"]
        seen = [folder for mount in reversed(mounts) for folder in _chain(mount, path)]
        # A sandbox may show the files at the usual place on another kind of file system.
        usual = ("/sys/fs/cgroup", f"/sys/fs/cgroup/{controller}") if self._paths else ()
        seen += [folder for at in usual for folder in _chain(_Mount(at), path)]
        return [folder for folder in dict.fromkeys(seen) if os.path.isdir(folder)]


def _chain(mount: _Mount, path: str) -> list[str]:
    # A container's mount starts at its own group, which `path` may still spell in full.
    root = mount.root.rstrip("/") + "/"
    inside = f"{path}/".removeprefix(root) if f"{path}/".startswith(root) else ""
    parts = [] if ".." in inside.split("/") else [part for part in inside.split("/") if part]
    return ["/".join([mount.point, *parts[:depth]]) for depth in range(len(parts), -1, -1)]


def _memory_limits(folders: list[str]) -> Iterator[Limit]:
    for folder in folders:
        for limit, usage, prefix in (
            ("memory.max", "memory.current", ""),
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
        ):
            most = _number(f"{folder}/{limit}")
            if most is None:
                continue
            stat, source = _counters(f"{folder}/memory.stat"), limit
            # v1 also tells of a limit on an ancestor that a container cannot see.
            if (inherited := stat.get("hierarchical_memory_limit", most)) < most:
                most, source = inherited, "memory.stat"
            if most < _UNLIMITED:
                cache = sum(stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                cache += stat.get("slab_reclaimable", 0)
                used = max(0, (_number(f"{folder}/{usage}") or 0) - cache)
                yield Limit(most, used, f"{folder}/{source}")


def _process_limits(folders: list[str]) -> Iterator[Limit]:
    for folder in folders:
        if (most := _number(f"{folder}/pids.max")) is not None:
            yield Limit(most, _number(f"{folder}/pids.current") or 0, f"{folder}/pids.max")


def _cpu_quotas(folders: list[str]) -> Iterator[tuple[float, str]]:
    for folder in folders:
        file = f"{folder}/cpu.max"
        words = text_or_empty(file).split()
        if not words:
            file = f"{folder}/cpu.cfs_quota_us"
            period = text_or_empty(f"{folder}/cpu.cfs_period_us")
            words = f"{text_or_empty(file)} {period}".split()
        if len(words) == 2 and all(word.isdecimal() and int(word) for word in words):
            yield int(words[0]) / int(words[1]), file


def _number(file: str) -> int | None:
    text = text_or_empty(file).strip()
    return int(text) if text.isdecimal() else None


def _counters(file: str) -> dict[str, int]:
    pairs = (line.partition(" ") for line in text_or_empty(file).splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}
