"""Keeps the packages of a trial from the network, the GPUs and the user's files and code.

Each refusal, and each look at something that the trial hides, is reported with the module that made
it, since a failure that follows may be the trial's own doing. This stops accidents, and is no
sandbox: it sees only what goes through Python.
"""

import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

HIDES_GPUS = "CUDA_VISIBLE_DEVICES"
GPU_WORDS = ("CUDA", "NVML", "NVIDIA", "GPU", "HIP_", "ROCM")
CACHES = ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "MPLCONFIGDIR", "HF_HOME")
WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# By audit event, the positions of the paths that it changes.
CHANGES = {"os.rename": (0, 1), "os.symlink": (1,), "os.link": (1,)}
CHANGES.update(dict.fromkeys(["os.remove", "os.rmdir", "os.truncate", "os.chmod"], (0,)))
CHANGES.update(dict.fromkeys(["os.utime", "shutil.rmtree", "sqlite3.connect"], (0,)))
INSTALLS_OR_DOWNLOADS = (
    r"\b(pip\d?|uv|conda|mamba|apt|apt-get|npm)\b.*\b(un)?install\b|\b(curl|wget)\b"
    r"|\bgit\b.*\b(clone|fetch|pull)\b"
)
MOST_LINKS, LARGEST_COPY = 5000, 64 << 20


class Guards:
    def __init__(self, request: "dict[str, Any]", report: "Callable[..., None]") -> None:
        self.request, self.report = request, report
        self.scratch = request["scratch"]
        self.files_read: "set[str]" = set()
        self.variables_read: "set[str]" = set()
        self.mirrors: "dict[str, str]" = {}
        self.home = os.path.realpath(os.path.expanduser("~"))
        self.reported: "set[tuple[str, str]]" = set()
        self.busy: "set[int]" = set()
        self.real_folders: "dict[str, str]" = {}
        owners = [(folder, True) for folder in request["project"]]
        owners += [(folder, False) for folder in request["environment"]]
        self.owners = sorted(
            ((os.path.join(os.path.realpath(folder), ""), own) for folder, own in owners),
            key=lambda owner: (-len(owner[0]), owner[1]),
        )
        self.handlers: "dict[str, Callable[..., None]]" = {
            "open": self.on_open,
            "os.mkdir": self.on_mkdir,
            "exec": lambda code: self.on_code(getattr(code, "co_filename", "<")),
            "socket.connect": self.on_send,
            "socket.sendto": self.on_send,
            "socket.getaddrinfo": self.on_lookup,
            "socket.gethostbyname": self.on_lookup,
            "subprocess.Popen": lambda _, words, *__: self.on_command(words),
            "os.system": self.on_command,
            "ctypes.dlopen": self.on_library,
        }

    def start(self) -> None:
        self.redirect_folders()
        self.watch_variables()
        self.watch_loaders()
        sys.meta_path.append(self)  # last, so it is asked only for what nothing else finds
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self.on_event)
        else:
            self.raise_events_by_hand()

    def note(self, reason: str) -> None:
        """Reports the reason with the module whose import is running."""
        frame: "Any" = sys._getframe()
        while frame and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if frame and (reason, frame.f_code.co_filename) not in self.reported:
            self.reported.add((reason, frame.f_code.co_filename))
            self.report("touch", reason, frame.f_globals.get("__name__"), frame.f_code.co_filename)

    def refuse(self, reason: str, kind: "type[Exception]" = OSError) -> None:
        self.note(reason)
        raise kind("envdoctor's trial " + reason)

    def on_event(self, event: str, arguments: "tuple[Any, ...]") -> None:
        if (event in self.handlers or event in CHANGES) and get_ident() not in self.busy:
            self.busy.add(get_ident())
            try:
                for position in CHANGES.get(event, ()):
                    self.on_write(arguments[position])
                if event in self.handlers:
                    self.handlers[event](*arguments)
            finally:
                self.busy.discard(get_ident())

    def on_open(self, path: "Any", mode: "Any" = "r", flags: "Any" = 0, *_: object) -> None:
        if (flags or 0) & WRITES or (isinstance(mode, str) and mode.strip("rbtU")):
            self.on_write(path)
        elif not isinstance(path, int):
            self.files_read.add(os.path.abspath(os.fsdecode(path)))

    def on_mkdir(self, path: "Any", *_: object) -> None:
        if not os.path.lexists(path):
            self.on_write(path)

    def on_write(self, path: "Any") -> None:
        if isinstance(path, int) or path in ("", ":memory:"):
            return
        path = os.path.abspath(os.fsdecode(path))
        for mirror in self.mirrors:
            if path.startswith(mirror + os.sep):
                self.copy_before_writing(mirror, path)
        real = os.path.realpath(path)
        is_free = real.startswith((self.scratch, os.path.realpath(self.scratch), "/dev/", "/proc/"))
        is_setting = real.startswith(os.path.join(self.home, "."))
        if not is_free and (is_setting or any(real.startswith(top) for top, _ in self.owners)):
            self.refuse("may not write to the environment or the project", PermissionError)

    def on_code(self, path: str) -> None:
        folder = os.path.dirname(path)
        if folder not in self.real_folders:
            self.real_folders[folder] = os.path.join(os.path.realpath(folder), "")
        real = self.real_folders[folder]
        if real.startswith(self.scratch):  # a link in the mirror of the working folder
            real = os.path.realpath(path)
        is_own = next((own for top, own in self.owners if real.startswith(top)), False)
        if is_own and os.path.isfile(path):
            self.refuse("runs none of the project's code", ImportError)

    def find_spec(self, name: str, *_: object) -> None:
        if name in self.request["project_modules"]:
            self.note("runs none of the project's code")

    def on_send(self, _: object, address: "Any", *__: object) -> None:
        # On Windows, socketpair connects to itself. Elsewhere even loopback may lead to a proxy.
        if isinstance(address, tuple) and not (
            os.name == "nt" and address[0] in ("127.0.0.1", "::1")
        ):
            self.refuse("has no network")

    def on_lookup(self, host: "Any", *_: object) -> None:
        if host not in (None, "", "localhost", "127.0.0.1", "::1", "0.0.0.0", self.request["host"]):
            self.refuse("has no network")

    def on_command(self, words: "Any") -> None:
        import re

        line = " ".join(map(str, words)) if isinstance(words, (list, tuple)) else str(words)
        if re.search(INSTALLS_OR_DOWNLOADS, line):
            self.refuse("has no network")
        self.on_library(line)

    def on_library(self, name: "Any") -> None:
        if self.request["hides_gpus"] and any(word in str(name) for word in ("cuda", "nvidia-")):
            self.note("hides the GPUs")

    def redirect_folders(self) -> None:
        """Gives the packages a home and a working folder that read as the real ones do."""
        places = {name: os.environ[name] for name in CACHES if os.environ.get(name)}
        places.update(HOME=self.home, USERPROFILE=self.home)
        keras = os.environ.get("KERAS_HOME") or os.path.join(self.home, ".keras")
        os.environ.setdefault("JITTOR_HOME", self.home)  # or it compiles from nothing
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        os.environ["NUMBA_CACHE_DIR"] = os.path.join(self.scratch, "numba")
        for name, real in places.items():
            os.environ[name] = os.path.join(self.scratch, "home" if real == self.home else name)
        # Keras reads its back end from its folder, and writes there only if it finds no settings.
        has_settings = os.path.exists(os.path.join(keras, "keras.json"))
        os.environ["KERAS_HOME"] = keras if has_settings else os.path.join(self.scratch, "keras")
        if not self.request["mirrors"]:
            return  # the scratch folder then comes to exist only if a package writes something
        working = os.path.join(self.scratch, "working")
        self.mirrors = {os.environ[name]: os.path.abspath(real) for name, real in places.items()}
        self.mirrors[working] = os.getcwd()
        for mirror, real in self.mirrors.items():
            self.link_entries(real, mirror)
        os.environ["TMPDIR"] = self.scratch
        os.chdir(working)

    def link_entries(self, real: str, mirror: str) -> None:
        os.mkdir(mirror)
        try:
            for count, entry in enumerate(os.scandir(real) if os.path.isdir(real) else ()):
                if count == MOST_LINKS:
                    raise OSError
                os.symlink(entry.path, os.path.join(mirror, entry.name))
        except (OSError, NotImplementedError):  # Windows may not allow links
            self.report("incomplete", real)

    def copy_before_writing(self, mirror: str, path: str) -> None:
        """Replaces each link on the way by a folder of links, or by a copy of its file."""
        here = mirror
        for part in path[len(mirror) + 1 :].split(os.sep):
            here = os.path.join(here, part)
            real = os.path.realpath(here)
            if not os.path.islink(here) or real.startswith(os.path.realpath(self.scratch)):
                continue
            os.unlink(here)
            if os.path.isdir(real):
                self.link_entries(real, here)
            elif os.path.isfile(real) and os.path.getsize(real) < LARGEST_COPY:
                with open(real, "rb") as source, open(here, "wb") as copy:
                    copy.write(source.read())

    def unmirrored(self, path: str) -> str:
        """Returns the path that the real run would use; empty for a file of the trial's own."""
        for mirror, real in self.mirrors.items():
            if path.startswith(mirror + os.sep):
                return real + path[len(mirror) :]
        return "" if path.startswith((self.scratch, "/proc/", "/sys/", "/dev/")) else path

    def watch_variables(self) -> None:
        kind: "Any" = type(os.environ)
        get, put, delete = kind.__getitem__, kind.__setitem__, kind.__delitem__
        unknown, hides_gpus = self.request["unknown_variables"], self.request["hides_gpus"]

        def read(variables: "Any", key: "Any") -> "Any":
            name = os.fsdecode(key) if isinstance(key, bytes) else key
            if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):  # not all in passing
                self.variables_read.add(str(name))
                if hides_gpus and any(word in str(name) for word in GPU_WORDS):
                    self.note("hides the GPUs")
                if name in unknown or (
                    "" in unknown and variables.encodekey(key) not in variables._data
                ):
                    self.note("lacks the variables that the run sets")
            return get(variables, key)

        def keeping_gpus_hidden(change: "Any") -> "Any":
            def changed(*arguments: object) -> None:
                change(*arguments)
                os.putenv(HIDES_GPUS, "-1")

            return changed if hides_gpus else change

        kind.__getitem__ = read
        kind.__setitem__, kind.__delitem__ = map(keeping_gpus_hidden, (put, delete))

    def watch_loaders(self) -> None:
        def checked(load: "Any") -> "Any":
            def load_unless_own(loader: "Any", *arguments: object) -> "Any":
                self.on_code(loader.path)
                return load(loader, *arguments)

            return load_unless_own

        loaders: "Any" = sys.modules["_frozen_importlib_external"]
        for kind in loaders.SourceFileLoader, loaders.SourcelessFileLoader:
            kind.get_code = checked(kind.get_code)
        extensions = loaders.ExtensionFileLoader
        extensions.create_module = checked(extensions.create_module)

    def raise_events_by_hand(self) -> None:
        """Python has audit events only from 3.8."""
        import builtins
        import io
        import socket
        import subprocess
        from functools import partial

        def call(event: str, function: "Any", *arguments: "Any", **options: "Any") -> "Any":
            seen = arguments
            if function is opens_by_flags and arguments[1:]:
                seen = (arguments[0], "r", arguments[1])
            elif event == "open":
                seen = (*arguments, options.get("mode", "r"))[:2]
            if arguments[max(CHANGES.get(event, (0,))) :]:
                self.on_event(event, seen)
            return function(*arguments, **options)

        def method(event: str, function: "Any") -> "Any":
            return lambda *arguments, **options: call(event, function, *arguments, **options)

        opens_by_flags = os.open
        watched = [(builtins, "open", "open"), (io, "open", "open"), (os, "open", "open")]
        watched += [(os, "unlink", "os.remove"), (os, "replace", "os.rename")]
        watched += [(os, name, "os." + name) for name in ("mkdir", "remove", "rename", "system")]
        watched += [(socket, name, "socket." + name) for name in ("getaddrinfo", "gethostbyname")]
        for module, name, event in watched:
            # Unlike a function, a partial does not turn into a method when pathlib stores it.
            setattr(module, name, partial(call, event, getattr(module, name)))
        for kind, name, event in (
            (socket.socket, "connect", "socket.connect"),
            (subprocess.Popen, "__init__", "subprocess.Popen"),
        ):
            setattr(kind, name, method(event, getattr(kind, name)))
