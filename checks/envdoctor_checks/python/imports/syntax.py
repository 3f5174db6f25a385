"""Whether the target can compile the script that was named."""

from envdoctor import (
    OLDEST_SUPPORTED,
    Children,
    Finding,
    Interpreter,
    child_script,
    dotted,
    warning,
)
from envdoctor.source import Source, parse_exactly


def syntax_fault(source: Source, interpreter: Interpreter, children: Children) -> Finding | None:
    """The target has the last word, since its syntax may be newer or older than envdoctor's."""
    script = next((file for file in source.files.values() if file.is_script), None)
    if not script or script.cell_starts or interpreter.version < OLDEST_SUPPORTED:
        return None
    if parse_exactly(script.text):
        return None
    answers = interpreter.run(children, child_script("compile_script"), str(script.path)).answers
    if not answers:
        return None
    line, reason = answers[-1]
    return warning(
        f"{script.place(line)} does not parse in Python {dotted(interpreter.version)}: {reason}",
        subject="syntax",
    )
