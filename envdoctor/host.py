"""The limits that this process's control groups set. Ask for the `Cgroup` fact."""

from envdoctor.facts.host.cgroups import Cgroup, Limit, oom_kills, read_cgroup

__all__ = ["Cgroup", "Limit", "oom_kills", "read_cgroup"]
