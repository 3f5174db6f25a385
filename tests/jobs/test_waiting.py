"""`run --wait`, on the simulated driver."""

import os
import uuid

import pytest

from envdoctor.gpu import Gpu
from envdoctor.jobs.claims import claim
from tests.support.driver import simulate_driver
from tests.support.tools import unavailable
from tests.support.wheels import install_wheel

ONLY = ("--only", "gpu.driver,gpu.visibility,gpu.memory")
HOLD = ("--", "sh", "-c", 'echo "$CUDA_VISIBLE_DEVICES"; read line')
FULL = {"procs": "1234:23000"}


@pytest.fixture
def machine(shell):
    """Claims are machine-wide, so each test's GPUs have names of their own."""
    names = [f"GPU-{uuid.uuid4()}" for _ in range(4)]

    def machine(*gpus, **keys):
        keys |= {f"gpu{i}": {"uuid": names[i], **gpu} for i, gpu in enumerate(gpus)}
        simulate_driver(shell, gpus=len(gpus), **keys)

    return machine


def test_it_waits_for_one_of_the_gpus_that_it_was_given(shell, machine, start):
    machine({}, FULL, FULL)
    job = ("env", "CUDA_VISIBLE_DEVICES=1,2", *HOLD[1:])
    run = start(*ONLY, "--wait", "2m", "--gpu-memory", "20GiB", "--", *job)
    notice = run.stderr.readline()
    assert "waiting for 1 GPU with 20 GiB free: GPU 1 has" in notice
    machine({}, FULL, {})
    assert run.communicate("\n")[0] == "2\n" and run.returncode == 0


def test_jobs_share_out_the_gpus_and_a_claim_ends_even_with_kill_9(machine, start):
    machine({}, {})
    first, second = (start(*ONLY, "--wait", "2m", *HOLD) for _ in range(2))
    taken = [first.stdout.readline(), second.stdout.readline()]
    assert sorted(taken) == ["0\n", "1\n"]
    third = start(*ONLY, "--wait", "2m", *HOLD)
    assert "claimed by another job" in third.stderr.readline()
    second.kill()
    assert third.stdout.readline() == taken[1]


def test_faulty_gpus_are_passed_over(shell, machine):
    machine({"ecc_uncorrected": 1}, {"remap_failed": True}, {})
    job = ("printenv", "CUDA_VISIBLE_DEVICES")
    outcome = shell.envdoctor("run", *ONLY, "--only", "gpu.health", "--wait", "1m", *job)
    assert (outcome.status, outcome.stdout) == (0, "2\n"), outcome


def test_a_lost_gpu_is_passed_over_though_it_keeps_cuda_from_starting_on_all(shell, machine):
    machine({"lost": True}, {}, cu_init=999)
    outcome = shell.envdoctor("run", *ONLY, "--only", "gpu.health", "--wait", "1m", "echo", "ran")
    assert (outcome.status, outcome.stdout) == (0, "ran\n"), outcome


def test_a_gpu_in_exclusive_use_is_waited_for(machine, start):
    machine({"compute_mode": 3, "procs": "1234:100"}, {})
    run = start(*ONLY, "--wait", "2m", "--gpus", "2", *HOLD)
    assert "waiting for 2 idle GPUs" in run.stderr.readline()
    machine({"compute_mode": 3}, {})
    assert run.stdout.readline() == "0,1\n"


@pytest.mark.parametrize(
    ("keys", "arguments", "status", "said"),
    [
        ({}, "--wait 1s", 125, "waited"),
        ({}, "--wait 1s --warn-only", 0, "waited"),
        ({}, "--gpu-memory 20GiB", 125, "gpu.memory"),
        ({}, "--wait 1h --gpus 2", 125, "waiting cannot help"),
        ({}, "--wait 1h --gpu-memory 80GiB", 125, "waiting cannot help"),
        ({"nvml_init": 18}, "--wait 1h", 125, "gpu.driver"),
        ({}, "--wait soon", 2, "--wait needs a time"),
    ],
)
def test_how_a_wait_ends_without_gpus(shell, machine, keys, arguments, status, said):
    machine(FULL, **keys)
    outcome = shell.envdoctor("run", *ONLY, *arguments.split(), "--", "echo", "ran")
    assert outcome.status == status and said in outcome.stderr, outcome
    assert outcome.stdout == ("" if status else "ran\n")


def test_a_launcher_that_would_pick_other_gpus_is_refused(shell):
    shell.write(shell.bin / "deepspeed", "#!/bin/sh\n").chmod(0o755)
    outcome = shell.envdoctor("run", "--wait", "1m", "deepspeed", "--num_gpus=2", "train.py")
    assert outcome.status == 2 and "--num-gpus would override" in outcome.stderr


@pytest.mark.large
def test_a_claim_holds_against_another_user():

    if os.geteuid():
        unavailable("changing the user needs root")
    gpu = Gpu(0, uuid=f"GPU-{uuid.uuid4()}")

    def another_user_gets_it():
        if not (child := os.fork()):
            os.setuid(65534)
            os._exit(0 if claim(gpu) else 1)
        return os.waitpid(child, 0)[1] == 0

    with claim(gpu):
        assert not another_user_gets_it()
    assert another_user_gets_it()


def test_the_imports_are_tried_first_only_if_it_has_to_wait(shell, machine):
    install_wheel(shell, shell.venv(), "lib")
    shell.write("train.py", "print('started')\nfrom lib import gone")
    command = ("run", "--only", "python.imports", "--wait", "2m", "python", "train.py")
    machine(FULL)
    stopped = shell.envdoctor(*command)
    assert (stopped.status, stopped.stdout) == (125, "") and "lib.gone" in stopped.stderr
    machine({})
    started = shell.envdoctor(*command)
    assert (started.status, started.stdout) == (1, "started\n")
