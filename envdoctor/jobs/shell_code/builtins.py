"""The commands that change the shell itself: `cd`, `source`, `set`, `conda activate` and so on."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from envdoctor.base.files import Unreadable, read_text
from envdoctor.facts.python.target import is_conda_prefix
from envdoctor.jobs import environments
from envdoctor.jobs.job import Job
from envdoctor.jobs.job_file import LARGEST_JOB_FILE
from envdoctor.jobs.shell_code import activation
from envdoctor.jobs.shell_code.conditions import outcome_of_test
from envdoctor.jobs.shell_code.state import ShellState
from envdoctor.jobs.shell_code.syntax import Code
from envdoctor.jobs.shell_code.walker import STATUS_OF, Status, Walker
from envdoctor.model.command import UNKNOWN, Obstacle, ShellFile

DEEPEST = 12
"""Files and functions within each other."""
_ALIASES = {".": "source", "pushd": "cd", "ml": "module", "spack": "module", "break": "exit"}
_ALIASES |= {"return": "exit", "continue": "exit", "mamba": "conda", "micromamba": "conda"}
_ALIASES |= dict.fromkeys(("getopts", "mapfile", "readarray", "let"), "read")
_ALIASES |= dict.fromkeys(("workon", "pyenv"), "other_activation")


class Builtins(Walker):
    def __init__(self, state: ShellState, job: Job) -> None:
        super().__init__(state)
        self.job, self.gaps = job, job.gaps
        self.line = ""
        """The command that is being followed, as a message quotes it."""
        self.depth = 0

    def builtin(self, words: list[str]) -> Status | None:
        """Follows the command and returns its status, or None if it is a program."""
        name = _ALIASES.get(words[0], words[0])
        method: Callable[[list[str]], Status | None] | None = getattr(self, f"_do_{name}", None)
        if words[0] in (":", "true", "false"):
            return STATUS_OF[words[0] != "false"]
        return method(words) if method else None

    def obstacle(self, kind: str, word: str, path: Path | None = None) -> Obstacle:
        stops_job = self.certain and (self.must_succeed or "e" in self.state.options)
        return Obstacle(kind, word, path, self.where, stops_job)

    def _failed(self, obstacle: Obstacle) -> Status:
        """After a failure that ends the job, the lines below are still read for their faults."""
        if not obstacle.stops_job:
            return Status.FAILS
        self.state.doubt(self.line, chooses_python=True)
        if obstacle.kind == "folder":
            self.state.folder = f"/{UNKNOWN}"
        return Status.EXPECTED

    def _refused(self, obstacle: Obstacle) -> Status:
        self.job.obstacles.append(obstacle)
        return self._failed(obstacle)

    def _do_cd(self, words: list[str]) -> Status:
        state = self.state
        word = next((w for w in words[1:] if w not in ("-P", "-L", "--")), state.text_of("HOME"))
        word = state.text_of("OLDPWD") or UNKNOWN if word == "-" else word
        path = state.path(word)
        if path and not os.path.isdir(path):
            absent = self.obstacle("folder", word, path)
            if self.job.note_absent(absent, state):
                return self._failed(absent)
        if words[0] == "pushd":
            state.values["DIRSTACK"] = (state.folder, *state.values.get("DIRSTACK", ()))
        state.values["OLDPWD"], state.folder = (state.folder,), str(path or f"/{UNKNOWN}")
        return Status.SUCCEEDS if path else Status.EXPECTED

    def _do_popd(self, _: list[str]) -> Status:
        self.state.folder, *rest = self.state.values.get("DIRSTACK") or (self.state.folder,)
        self.state.values["DIRSTACK"] = tuple(rest)
        return Status.SUCCEEDS

    def _do_source(self, words: list[str]) -> Status | None:
        state, word = self.state, "".join(words[1:2])
        path, name = state.path(word), os.path.basename(word)
        if words[0] == "source" and state.is_dash:
            return self._refused(self.obstacle("source", word, path))
        if re.fullmatch(activation.PROFILES, word):
            state.has_conda_hook, state.is_exact = True, False
            state.profiles += (self.line,) if not path or os.path.exists(path) else ()
            return Status.EXPECTED
        is_there = path and os.path.isfile(path)
        if word in ("activate", "deactivate") and not is_there:  # conda's, from PATH
            return self._conda_activation([word, *words[2:]])
        if name in ("conda.sh", "mamba.sh", "micromamba.sh") and (is_there or not path):
            state.has_conda_hook = True
            state.conda_roots += tuple(path.parents)[2:3] if path else ()
            return Status.SUCCEEDS
        if path and is_there:
            if name != "activate":
                return self.source(path, words[2:])
            if not is_conda_prefix(path.parent.parent):
                activation.activate(state, activation.venv_named_by(path))
                return Status.SUCCEEDS
            state.conda_roots += (path.parent.parent,)
            state.has_conda_hook = True
            return self._conda_activation(["activate", *(words[2:3] or [str(path.parent.parent)])])
        absent = self.obstacle("file", word, path)
        # bash also looks on PATH, and a node has start-up files of its own.
        on_path = (os.path.join(folder, word) for folder in state.text_of("PATH").split(":"))
        is_nodes = not state.runs_here and word.startswith(("/etc/", "/usr/"))
        is_elsewhere = is_nodes or ("/" not in word and any(map(os.path.isfile, on_path)))
        if path and not is_elsewhere and self.job.note_absent(absent, state):
            return self._failed(absent)
        state.doubt(self.line, chooses_python=True)
        state.has_conda_hook = True
        return Status.EXPECTED

    def source(self, path: Path, arguments: list[str]) -> Status:
        try:
            text = read_text(path, LARGEST_JOB_FILE) if self.depth < DEEPEST else UNKNOWN
        except Unreadable:
            text = UNKNOWN
        if UNKNOWN in text:
            self.state.doubt(self.line, chooses_python=True)
            return Status.EXPECTED
        self.job.shell_files.append(ShellFile(path, "source"))
        before = self.state.values.get("BASH_SOURCE", ())
        self.state.values["BASH_SOURCE"] = (str(path),)
        status = self.call(lambda: self.follow(Code.of(text, path)), arguments or None)
        self.state.values["BASH_SOURCE"] = before
        return status

    def call(self, body: Callable[[], Status], arguments: list[str] | None) -> Status:
        """Follows a function or a sourced file, up to its `return`."""
        before, was_exact = self.state.arguments, self.state.is_exact
        if arguments is not None:
            self.state.arguments = tuple(arguments)
        with self.setting(depth=self.depth + 1, must_succeed=False):
            body()
        if arguments is not None:
            self.state.arguments, self.state.is_exact = before, was_exact
        self.state.ended = "exit" if self.state.ended == "exit" else ""
        return Status.EXPECTED

    def _do_conda(self, words: list[str]) -> Status | None:
        if words[1:2] not in (["activate"], ["deactivate"]):
            return None
        variables = self.state.environment()[0]
        is_sure = not (self.state.has_conda_hook or self.state.not_followed)
        if is_sure and words[1] == "activate" and environments.conda_roots(variables):
            self.job.obstacles.append(self.obstacle("conda hook", words[0]))
        return self._conda_activation(words[1:])

    def _conda_activation(self, words: list[str]) -> Status:
        state = self.state
        if words[0] == "deactivate":
            activation.deactivate(state, "CONDA_PREFIX")
            return Status.SUCCEEDS
        name = next((word for word in words[1:] if not word.startswith("-")), "base")
        variables, folder = state.environment()[0], state.path("")
        roots = environments.conda_roots(variables, state.conda_roots)
        is_known = folder and UNKNOWN not in name
        prefix = environments.conda_environment(name, roots, variables, folder or Path("/"))
        if prefix and is_known:
            activation.activate(state, prefix)
            commands = state.earlier_commands
            with self.setting(job=Job(), gaps=[]):
                for script in environments.activation_scripts(prefix):
                    self.source(script, [])
            self.state.earlier_commands = commands
            return Status.SUCCEEDS
        in_doubt = state.not_followed or state.installs_packages or not is_known
        if not in_doubt and "/" in name:
            absent = self.obstacle("environment", name, state.path(name))
            if self.job.note_absent(absent, state):
                return self._failed(absent)
        elif not in_doubt and roots and name != "base":
            return self._refused(self.obstacle("environment", name))
        state.doubt(self.line, chooses_python=True)
        return Status.EXPECTED

    def _do_deactivate(self, _: list[str]) -> Status:
        activation.deactivate(self.state, "VIRTUAL_ENV")
        return Status.SUCCEEDS

    def _do_other_activation(self, words: list[str]) -> Status:
        self.state.doubt(self.line, chooses_python=True)
        return Status.EXPECTED

    def _do_module(self, words: list[str]) -> Status:
        activation.load_modules(self.state, words, self.line)
        return Status.EXPECTED

    def _do_eval(self, words: list[str]) -> Status:
        code = " ".join(words[1:])
        if re.search(activation.CONDA_HOOK, self.where.text if self.where else self.line):
            self.state.has_conda_hook = True
            self.state.profiles += (self.line,)
            if program := re.search(r"(/[^\s'\"$]+)/(?:conda)?bin/conda", self.line):
                self.state.conda_roots += (Path(program[1]),)
        elif code.strip().startswith(UNKNOWN) or self.depth >= DEEPEST:
            self.state.doubt(self.line, chooses_python=True)
        else:
            with self.setting(depth=self.depth + 1):
                return self.follow(Code.of(code))
        return Status.EXPECTED

    def _do_set(self, words: list[str]) -> Status:
        rest, state = words[1:], self.state
        while rest and rest[0].startswith(("-", "+")) and rest[0] != "--":
            word = rest.pop(0)
            long = rest.pop(0) if word.endswith("o") and rest else ""
            letters = {*word[1:], {"errexit": "e", "allexport": "a"}.get(long, "")}
            state.options = state.options | letters if word[0] == "-" else state.options - letters
        if rest:
            state.arguments = tuple(rest[rest[0] == "--" :])
        return Status.SUCCEEDS

    def _do_shift(self, words: list[str]) -> Status:
        number = "".join(words[1:2]) or "1"
        is_known = re.fullmatch("[0-9]{1,4}", number) and UNKNOWN not in self.state.arguments
        self.state.arguments = self.state.arguments[int(number) :] if is_known else (UNKNOWN,)
        return Status.SUCCEEDS

    def _do_exit(self, words: list[str]) -> Status:
        self.state.ended = words[0]
        return Status.EXPECTED

    def _do_read(self, words: list[str]) -> Status:
        for word in (*words[1:], "OPTARG", "OPTIND", "REPLY"):
            if name := re.match(r"[A-Za-z_]\w*", word):
                self.state.set(name[0], UNKNOWN)
        return Status.UNKNOWN

    def _do_printf(self, words: list[str]) -> Status | None:
        return self._do_read(words[1:3]) if words[1:2] == ["-v"] else None

    def _do_test(self, words: list[str]) -> Status:
        return STATUS_OF[outcome_of_test(words[1:], self.state)]
