"""Reasoning that a pattern cannot do. A signature names its reader in the `reader` field."""

from collections.abc import Callable, Mapping

from envdoctor.explain.message import Message
from envdoctor.explain.readers import (
    activities,
    attributes,
    callers,
    demands,
    imports,
    installers,
    libraries,
    memory,
    mismatches,
    modules,
    numbers,
    programs,
    status_codes,
    syntax,
)
from envdoctor.explain.readers.interpretation import Interpretation

__all__ = ["READERS", "Interpretation"]

#: A reader gets the message and its named gaps, and returns None to reject the match.
READERS: Mapping[str, Callable[[Message, Mapping[str, str]], Interpretation | None]] = {
    "gpu-memory": memory.read_gpu_memory,
    "host-memory": memory.read_host_memory,
    "free-memory": memory.read_free_memory,
    "ignored-at-exit": callers.read_ignored_at_exit,
    "missing-module": modules.read_missing_module,
    "hidden-from-build": modules.read_hidden_from_build,
    "removed-module": modules.read_removed_module,
    "cuda-code": status_codes.read_cuda_code,
    "exit-status": status_codes.read_exit_status,
    "missing-name": imports.read_missing_name,
    "unnamed-module": imports.read_unnamed_module,
    "outdated-call": mismatches.read_outdated_call,
    "changed-call": mismatches.read_changed_call,
    "mismatch": mismatches.read_mismatch,
    "library-call": mismatches.read_library_call,
    "weights-only": mismatches.read_weights_only,
    "missing-attribute": attributes.read_missing_attribute,
    "library-attribute": attributes.read_library_attribute,
    "failed-sample": callers.read_failed_sample,
    "undefined-name": callers.read_undefined_name,
    "index-error": callers.read_index_error,
    "unpacking": callers.read_unpacking,
    "syntax-error": syntax.read_syntax_error,
    "python-2": syntax.read_python_2,
    "newer-model": demands.read_newer_model,
    "demand": demands.read_demand,
    "missing-metadata": demands.read_missing_metadata,
    "no-release": installers.read_no_release,
    "conflict": installers.read_conflict,
    "library-code": activities.read_library_code,
    "failed-build": installers.read_failed_build,
    "missing-library": libraries.read_missing_library,
    "command-not-found": programs.read_command_not_found,
    "missing-program": programs.read_missing_program,
    "file-not-found": programs.read_file_not_found,
    "bad-arguments": programs.read_bad_arguments,
    "non-finite": numbers.read_non_finite,
    "loss-scale": numbers.read_loss_scale,
}
