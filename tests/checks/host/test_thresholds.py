"""Each host check just below and at its thresholds, with made-up facts."""

import math

import pytest

from envdoctor import GIB, MIB
from envdoctor.host import Cgroup
from envdoctor.testing import make_packages, make_settings, make_system, run_check
from envdoctor_checks.host.cpu import Processor, processor_suits
from envdoctor_checks.host.limits import Ulimit, Ulimits, limits_leave_room
from envdoctor_checks.host.memory import Memory, enough_memory
from envdoctor_checks.host.shm import SharedMemory, shared_memory

UNLIMITED = Ulimit("n", "nofile", math.inf, math.inf)


def found(check, installed, *facts):
    usual = make_settings(), make_system(), Cgroup(), make_packages(*installed.split())
    findings = run_check(check, *facts, *usual).findings
    return " ".join(f"{finding.severity}:{finding.subject}" for finding in findings)


@pytest.mark.parametrize(
    ("free", "installed", "expected"),
    [
        (300, "torch", ""),
        (299, "torch", "warning:size"),
        (299, "paddlepaddle-gpu", "warning:size"),
        (299, "ray", "warning:size"),
        (299, "tensorflow", "note:size"),
    ],
)
def test_shared_memory(free, installed, expected):
    shm = SharedMemory(exists=True, writable=True, total=GIB, free=free * MIB)
    assert found(shared_memory, installed, shm) == expected


@pytest.mark.parametrize(
    ("total", "available", "installed", "expected"),
    [
        (1024, 512, "onnxruntime", ""),
        (1023, 512, "", "warning:limit"),
        (1792, 512, "torch", ""),
        (1791, 512, "tf-nightly", "warning:limit"),
        (8192, 511, "", "warning:free"),
    ],
)
def test_memory(total, available, installed, expected):
    assert found(enough_memory, installed, Memory(total * MIB, available * MIB)) == expected


@pytest.mark.parametrize(
    ("limit", "soft", "installed", "expected"),
    [
        ("files", 1023, "", "warning:open-files"),
        ("files", 1024, "", ""),
        ("files", 1024, "torch", "note:open-files"),
        ("address_space", 2 * GIB - 1, "", "warning:address-space"),
        ("address_space", 16 * GIB - 1, "", ""),
        ("address_space", 16 * GIB - 1, "jax", "warning:address-space"),
        ("address_space", 16 * GIB, "jax", ""),
        ("file_size", GIB - 1, "", "warning:file-size"),
        ("file_size", GIB, "", ""),
    ],
)
def test_limits(limit, soft, installed, expected):
    limits = Ulimits(*[UNLIMITED] * 5, may_raise=False, tasks_needed=256)
    lowered = limits._replace(**{limit: UNLIMITED._replace(soft=soft)})
    assert found(limits_leave_room, installed, lowered) == expected


@pytest.mark.parametrize(
    ("cores", "installed", "expected"),
    [(7, "torch", ""), (8, "torch", "warning:threads"), (8, "", "note:threads")],
)
def test_threads_under_a_quota_of_two_cpus(cores, installed, expected):
    processor = Processor("Xeon", cores, lacks_avx=False, need_avx=())
    assert found(processor_suits, installed, processor, Cgroup(cpus=2.0)) == expected
