from envdoctor_lfs import Checkpoints, checkpoints_can_load

from envdoctor import Install
from envdoctor.testing import make_packages, run_check


def test_safetensors_is_wished_for_only_when_it_is_missing() -> None:
    checkpoints = Checkpoints(names=("model.safetensors",))
    outcome = run_check(checkpoints_can_load, checkpoints, make_packages("torch==2.4.1"))
    assert (outcome.status, outcome.keys) == ("warning", ["data.checkpoints:reader"])
    assert outcome.findings[0].fixes[0].wishes == (Install("safetensors"),)
    assert run_check(checkpoints_can_load, checkpoints, make_packages("safetensors")).status == "ok"
