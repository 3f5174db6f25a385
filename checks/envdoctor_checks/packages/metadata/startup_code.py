"""Whether the code in a .pth file fails for everyone, or perhaps only in this shell."""

import re

_READS_ITS_SURROUNDINGS = (
    r"environ|getenv|expand(user|vars)|get(cwd|e?uid)|chdir|listdir|exists|isdir|isfile"
    r"|\bopen\(|sys\.path\b|addsitedir|['\"](/|[A-Za-z]:)"
)
_FAULTS_OF_THE_CODE = ("SyntaxError", "IndentationError", "NameError", "AttributeError")


def fails_for_everyone(code: str, error: str = "") -> bool:
    """`error` is the exception that it raises, or empty if it ends Python."""
    if re.search(_READS_ITS_SURROUNDINGS, code):
        return False
    if missed := re.search(r"No module named '?(\w+)", error):
        return missed[1] in re.findall(r"\w+", code)
    imported = ",".join(re.findall(r"\bimport\s+([^;\n]+)", code))
    # What another module does is not known.
    is_self_contained = {*re.findall(r"\w+", imported)} <= {"os", "sys", "types", "importlib"}
    return error.startswith(_FAULTS_OF_THE_CODE) or is_self_contained
