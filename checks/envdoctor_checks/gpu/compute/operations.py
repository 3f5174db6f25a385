"""Runs a framework's operations in a child, and reads what happened from its announcements."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from envdoctor import Children, ChildResult, Finding, Fix, Interpreter, child_script, error
from envdoctor.explain import diagnose_text
from envdoctor.facts.cuda.workload import must_be_replaced, no_gpu_for
from envdoctor.frameworks import Build
from envdoctor_checks.gpu._effects import LIBCUDA

_NAMES = {"gru": "a GRU", "lstm": "an LSTM"}


class Step(NamedTuple):
    operation: str
    which: str
    device: str

    def __str__(self) -> str:
        if not self.which:
            return (
                "while it was imported" if self.operation == "import" else "while it opened the GPU"
            )
        operation = _NAMES.get(self.operation, f"a {self.operation}")
        return f"in the {self.which} pass of {operation} on {self.device}"


class FailedOperation(NamedTuple):
    step: Step
    what: str
    """Follows the framework's name: `died with SIGSEGV`."""
    output: str


class ComputeRun(NamedTuple):
    build: Build
    expected_gpus: int
    gpus: int | None
    passed: tuple[Step, ...]
    failures: tuple[FailedOperation, ...]
    unfinished: str
    """Where the deadline ended it."""
    output: str


def run_operations(
    build: Build, script: Path, gpus: int, seconds: float, python: Interpreter, children: Children
) -> ComputeRun:
    variables = {"ENVDOCTOR_GPUS": str(gpus)}
    if build.nvcc:
        variables["nvcc_path"] = str(build.nvcc)
    with tempfile.TemporaryDirectory(prefix="envdoctor-", ignore_cleanup_errors=True) as scratch:
        arguments = str(script), scratch, "gpu" if gpus else "cpu"
        harness = child_script("compute_framework")
        result = python.run(children, harness, *arguments, timeout=seconds, variables=variables)
    return _read(build, gpus, result)


def _read(build: Build, expected_gpus: int, result: ChildResult) -> ComputeRun:
    step, gpus, finished = Step("import", "", ""), None, False
    passed, failures = [], []
    for kind, *details in result.answers:
        if kind == "start":
            step = Step(*details)
        elif kind == "gpus":
            gpus = details[0]
        elif kind == "passed":
            passed.append(step)
        elif kind in ("raised", "wrong"):
            failures.append(
                FailedOperation(step, "failed" if kind == "raised" else "miscalculated", details[0])
            )
        finished = kind == "finished"
    if not finished and not result.timed_out:
        failures.append(FailedOperation(step, result.ending, result.stderr))
    unfinished = (
        f"{build.name} {result.ending}, {step}" if result.timed_out and not finished else ""
    )
    return ComputeRun(
        build, expected_gpus, gpus, tuple(passed), tuple(failures), unfinished, result.stderr
    )


def finding_for(run: ComputeRun) -> Finding | None:
    """One finding a framework: after one CUDA error, everything else fails too."""
    build = run.build
    causes = [no_gpu_for(build), must_be_replaced(build), LIBCUDA]
    if run.failures:
        first, *others = run.failures
        importing = [f"import:{build.module}"] if first.step.operation == "import" else []
        evidence, fixes = _explained(first.output, run.output)
        return error(
            f"{build.name} {first.what} {first.step}",
            subject=build.module,
            evidence=[
                *evidence,
                *(f"it also {failure.what} {failure.step}" for failure in others[:3]),
            ],
            fixes=fixes or [_advice(first.step, run)],
            # For an exception, python.imports and native.libraries know the better cure.
            explains=importing if first.what != "failed" else (),
            symptom_of=importing or (causes if first.step.device != "the CPU" else ()),
        )
    if run.expected_gpus and run.gpus == 0 and run.passed:
        evidence, fixes = _explained(run.output, "")
        return error(
            f"{build.name} finds no GPU that it can use, though the driver has one",
            subject=build.module,
            evidence=evidence,
            fixes=fixes or [Fix("Start the framework and read what it logs about CUDA")],
            symptom_of=causes,
        )
    return None


def _explained(output: str, log: str) -> tuple[list[str], list[Fix]]:
    for text in (output, log):
        # The advice for a changed API is for the user's own code, which is not what ran here.
        found = (
            diagnosis
            for diagnosis in diagnose_text(text).diagnoses
            if diagnosis.topic != "api-change"
        )
        diagnoses = [diagnosis for diagnosis in found if diagnosis.blame == "environment"]
        if diagnoses:
            # explain's commands name no particular Python, so only its words carry over.
            advice = [Fix(fix.description) for fix in diagnoses[0].fixes]
            return [diagnoses[0].quote[:300], diagnoses[0].cause], advice
    return [line[:300] for line in output.strip().splitlines()[-1:]], []


def _advice(step: Step, run: ComputeRun) -> Fix:
    if step.operation in ("import", "matmul") or step.device in ("", "the CPU"):
        return Fix(f"Reinstall {run.build.title}: the fault is not in your program")
    return Fix("Reinstall or upgrade cuDNN and the framework: the fault is not in your program")
