"""Commands that paste into the user's shell: POSIX, or PowerShell on Windows."""

import os
import re
import shlex
import sys
from pathlib import Path

POWERSHELL = os.name == "nt"
Word = str | Path


def quote(word: Word) -> str:
    text = os.fspath(word)
    return _quote_for_powershell(text) if POWERSHELL else _quote_for_posix(text)


def command(*words: Word) -> str:
    line = " ".join(map(quote, words))
    # PowerShell takes a quoted first word for a string unless it is called.
    return f"& {line}" if POWERSHELL and line.startswith(("'", '"')) else line


def chain(*commands: str) -> str:
    """One line that stops at the first failure. Windows PowerShell 5 has no `&&`."""
    if not POWERSHELL or len(commands) < 2:
        return " && ".join(commands)
    return f"{commands[0]}; if ($?) {{ {chain(*commands[1:])} }}"


def set_variable(name: str, value: Word) -> str:
    if POWERSHELL:
        return f"$env:{name} = {_powershell_string(os.fspath(value))}"
    return f"export {name}={quote(value)}"


def unset_variable(*names: str) -> str:
    if POWERSHELL:
        return "Remove-Item " + ", ".join(f"Env:{name}" for name in names)
    return command("unset", *names)


def set_or_unset_variable(name: str, value: str) -> str:
    """Returns a command that sets it, or unsets it if the value is empty."""
    return set_variable(name, value) if value else unset_variable(name)


def prepend_to_variable(name: str, folder: Word) -> str:
    if POWERSHELL:
        return f"$env:{name} = {_powershell_string(f'{folder};')} + $env:{name}"
    # Other variables may be unset, and an empty entry would mean the working folder.
    rest = ':"$PATH"' if name == "PATH" else f'"${{{name}:+:${name}}}"'
    return f"export {name}={quote(folder)}{rest}"


def move(source: Word, destination: Word) -> str:
    """Renames without overwriting."""
    old, new = (_not_an_option(os.fspath(path)) for path in (source, destination))
    if POWERSHELL:
        return command("Move-Item", "-LiteralPath", old, "-Destination", new)
    return command("mv", "-n", old, new)


def remove(*paths: Path) -> str:
    """Deletes files or folders, named by their absolute paths."""
    if POWERSHELL:
        return "Remove-Item -Recurse -Force -LiteralPath " + ", ".join(map(quote, paths))
    return command("rm", "-rf", *paths)


def short_path(path: Path, working_folder: Path) -> str:
    """The path as the user would type it from the working folder."""
    inside = path.is_relative_to(working_folder) and working_folder != working_folder.parent
    return _not_an_option(str(path.relative_to(working_folder) if inside else path))


def _not_an_option(path: str) -> str:
    return os.path.join(os.curdir, path) if path.startswith("-") else path


def _can_be_shown(text: str) -> bool:
    try:
        text.encode(getattr(sys.__stdout__, "encoding", None) or "utf-8")
    except UnicodeError:
        return False
    return text.isprintable()


def _quote_for_posix(text: str) -> str:
    if _can_be_shown(text):
        return shlex.quote(text)
    # `$(...)` drops final newlines, and only these need the less portable `$'...'`.
    body = text.rstrip("\n")
    octal = re.sub(rb"[^\w./ ]", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(body)).decode()
    return f"\"$(printf '{octal}')\"" + "$'\\n'" * (len(text) - len(body))


def _quote_for_powershell(text: str) -> str:
    plain = re.fullmatch(r"[A-Za-z_.\\][\w.:\\/=+-]*|--?[A-Za-z][\w-]*", text, re.ASCII)
    return text if plain else _powershell_string(text)


def _powershell_string(text: str) -> str:
    if _can_be_shown(text):
        # PowerShell also ends a string at a curly quote.
        return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"
    units = memoryview(text.encode("utf-16-le", "surrogatepass")).cast("H")
    wide = "".join(map(chr, units))
    return '"' + re.sub(r"[^A-Za-z0-9_.:\\/ -]", lambda c: f"$([char]{ord(c[0])})", wide) + '"'
