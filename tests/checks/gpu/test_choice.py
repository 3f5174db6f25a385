"""The one CUDA_VISIBLE_DEVICES line that all the findings of a report share."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envdoctor import GIB, Settings
from envdoctor.fixes.gpu_selection import choose
from envdoctor.gpu import VARIABLE, Driver, Gpu, Health, visible_among
from tests.support.driver import DRIVER_CHECKS, simulate_driver, uuid_of

BUSY, DAMAGED, HOT = {"procs": "1:22000"}, {"ecc_uncorrected": 1}, {"throttle": 0x40}
HEALTHS = [Health(), Health(uncorrected_errors=1), Health(slowdown_reasons=0x40)]


@pytest.mark.parametrize(
    ("gpus", "variables", "needed", "line"),
    [
        ([BUSY, HOT, DAMAGED, {}], {}, "1", "3"),
        ([{}, DAMAGED, {}, {}], {VARIABLE: "0,1,7,2"}, "2", "0,2"),
        ([BUSY, {}], {VARIABLE: "all"}, "1", "1"),
        ([{}, DAMAGED, {}], {VARIABLE: "0"}, "2", "0,2"),
        ([BUSY, DAMAGED, {}, {}], {"NVIDIA_VISIBLE_DEVICES": "1,3"}, "1", "3"),
        ([{}, {}], {"NVIDIA_VISIBLE_DEVICES": "1"}, "2", "0,1"),
        ([{"mig": -2}, {}], {}, "1", uuid_of(1)),
        ([{}, BUSY, {}, {}], {"LOCAL_WORLD_SIZE": "2"}, "1", "0,2"),
    ],
)
def test_several_faults_print_one_line_that_cures_them_all(shell, gpus, variables, needed, line):
    simulate_driver(shell, gpus=len(gpus), **{f"gpu{n}": gpu for n, gpu in enumerate(gpus)})
    shell.env.update(variables)
    faults = shell.check("--gpus", needed, only=DRIVER_CHECKS).faults
    (command,) = {each.command for each in faults if VARIABLE in (each.command or "")}
    assert command == f"export {VARIABLE}={line}"
    shell.run(command)
    after = shell.check("--gpus", needed, only=DRIVER_CHECKS)
    assert all("will not see" in finding.message for finding in after.faults), after


@given(
    st.lists(st.tuples(st.integers(0, 40), st.sampled_from(HEALTHS)), min_size=4, max_size=4),
    st.lists(st.integers(0, 3), min_size=1, unique=True),
    st.integers(1, 4),
    st.sampled_from([None, 10 * GIB]),
    st.booleans(),
)
def test_a_choice_is_of_enough_sound_gpus_among_those_given(states, given, needed, memory, mixed):
    machine = tuple(
        Gpu(n, f"model {n * mixed}", uuid_of(n), total=40 * GIB, free=free * GIB, health=health)
        for n, (free, health) in enumerate(states)
    )
    variables = {VARIABLE: ",".join(map(str, given)), "SLURM_JOB_ID": "1"}
    settings = Settings(Path(), Path(), Path(), variables, 30, gpus=needed, gpu_memory=memory)
    choice = choose(Driver("580", None, machine), visible_among(machine, variables), settings)
    sound = {machine[n] for n in given if not machine[n].health.damaged}
    assert bool(choice.gpus) == (len(sound) >= needed)
    if choice.gpus:
        value = choice.command.partition("=")[2]
        seen = set(visible_among(machine, {VARIABLE: value}).gpus)
        roomy = {gpu for gpu in sound if gpu.free >= (memory or 0)}
        assert len(seen) >= needed and seen <= (roomy if len(roomy) >= needed else sound)
        assert value.startswith("GPU-") == mixed
