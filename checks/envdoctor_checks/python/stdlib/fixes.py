"""Commands that restore a standard module, by the way this Python was installed."""

from typing import NamedTuple

from envdoctor import CondaInstall, Fix, Interpreter, System, dotted, shell, wish
from envdoctor_checks.python.stdlib.causes import FaultyLibrary, Origin, stdlib_table


class StdlibFixes(NamedTuple):
    interpreter: Interpreter
    system: System
    origin: Origin
    broken: list[str]

    def for_python(self, module: str) -> Fix:
        """Each of these installs over the old files, and leaves site-packages as it is."""
        version = self.interpreter.full_version.rstrip("+")
        minor, prefix = dotted(self.interpreter.version[:2]), self.origin.prefix
        table, again = stdlib_table(), "Install this Python again; its packages stay"
        if self.origin.kind == "conda":
            return self._conda(again, f"python={version}")
        if self.origin.kind == "uv":
            words = ("--reinstall", "--install-dir", prefix.parent, prefix.name)
            return Fix(again, shell.command("uv", "python", "install", *words))
        if self.origin.kind == "brew":
            return Fix(again, shell.command("brew", "reinstall", f"python@{minor}"))
        if self.origin.kind == "system":
            names = table["python"] | table["module"][module].get("split_off", {})
            names = {family: pattern.format(minor=minor) for family, pattern in names.items()}
            return Fix("Install that part of Python", self.system.install(names, reinstall=True))
        if self.origin.kind == "installer":
            return Fix("Run this Python's installer again, and choose to repair it")
        return self._rebuild(version)

    def for_library(self, module: str, library: FaultyLibrary) -> list[Fix]:
        row, restore = stdlib_table()["module"][module], f"Install {library.name} again"
        if self.origin.kind == "conda":
            return [self._conda(restore, library.conda_owner or row["conda"])]
        names = stdlib_table()["library"].get(library.name)
        command = self.system.install(names, reinstall=True) if names else None
        if command and not (self.origin.built_here and library.is_superseded):
            return [Fix(restore, command)]
        return [self.for_python(module)]

    def for_dll(self, module: str) -> list[Fix]:
        folder = self.origin.prefix / "Library" / "bin"
        is_on_path = str(folder) in self.interpreter.variables.get("PATH", "")
        if self.origin.kind != "conda" or is_on_path:
            return [self.for_python(module)]
        command = shell.prepend_to_variable("PATH", folder)
        return [Fix("Put conda's DLLs on PATH, as `conda activate` does", command)]

    def _rebuild(self, version: str) -> Fix:
        # All the headers, or the new build would lack a module that the old one has.
        rows = stdlib_table()["module"].items()
        wanted = [row for name, row in rows if name in self.broken or "optional" not in row]
        family = self.system.family or ""
        names = [stdlib_table()["compiler"], *(row.get("development", {}) for row in wanted)]
        headers = self.system.install({family: " ".join(n.get(family, "") for n in names)})
        pyenv = shell.command(*self.origin.pyenv, "install", "--force", self.origin.prefix.name)
        build = pyenv if self.origin.kind == "pyenv" else self._from_source(version)
        description = "Install the headers and build this Python again; its packages stay"
        return Fix(description, shell.chain(*filter(None, [headers, build])))

    def _from_source(self, version: str) -> str:
        release = dotted(self.interpreter.version)
        address = f"https://www.python.org/ftp/python/{release}/Python-{version}.tgz"
        options = [f"--prefix={self.origin.prefix}", "--without-ensurepip"]
        if self.origin.has_shared_library:
            options += ["--enable-shared", f"LDFLAGS=-Wl,-rpath,{self.origin.prefix}/lib"]
        run = shell.command if self.origin.is_writable else self.system.as_root
        steps = shell.chain(
            'cd "$(mktemp -d)"',
            shell.command("curl", "-fLO", address),
            shell.command("tar", "xf", f"Python-{version}.tgz", "--strip-components=1"),
            shell.command("./configure", *options),
            "make -j4",
            run("make", "altinstall"),
        )
        return f"({steps})"

    def _conda(self, description: str, spec: str) -> Fix:
        """For the environment that holds the interpreter, which may be a venv's base."""
        return wish(description, CondaInstall(spec, force=True, prefix=self.origin.prefix))
