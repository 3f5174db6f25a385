"""Commands that restore a standard module, by the way this Python was installed."""

from envdoctor import CondaInstall, Fix, Interpreter, System, dotted, shell, wish
from envdoctor_checks.python.stdlib.causes import FaultyLibrary, Origin, stdlib_table


class StdlibFixes:
    def __init__(
        self,
        interpreter: Interpreter,
        system: System,
        origin: Origin,
        broken: list[str],
    ) -> None:
        self._interpreter, self._system = interpreter, system
        self._origin, self._prefix = origin, origin.prefix
        self._table = stdlib_table()
        self._broken = broken
        self.built_here = origin.kind in ("pyenv", "source")

    def for_python(self, module: str) -> Fix:
        """Each of these installs over the old files, and leaves site-packages as it is."""
        version = self._interpreter.full_version.rstrip("+")
        minor = dotted(self._interpreter.version[:2])
        again = "Install this Python again; its packages stay"
        if self._origin.kind == "conda":
            return self._conda(again, f"python={version}")
        if self._origin.kind == "uv":
            words = ("--reinstall", "--install-dir", self._prefix.parent, self._prefix.name)
            return Fix(again, shell.command("uv", "python", "install", *words))
        if self._origin.kind == "brew":
            return Fix(again, shell.command("brew", "reinstall", f"python@{minor}"))
        if self._origin.kind == "system":
            names = self._table["python"] | self._table["module"][module].get("split_off", {})
            names = {family: pattern.format(minor=minor) for family, pattern in names.items()}
            return Fix("Install that part of Python", self._system.install(names, reinstall=True))
        if self._origin.kind == "installer":
            return Fix("Run this Python's installer again, and choose to repair it")
        return self._rebuild(version)

    def for_library(self, module: str, library: FaultyLibrary) -> list[Fix]:
        row, restore = self._table["module"][module], f"Install {library.name} again"
        if self._origin.kind == "conda":
            return [self._conda(restore, library.conda_owner or row["conda"])]
        names = self._table["library"].get(library.name)
        command = self._system.install(names, reinstall=True) if names else None
        if command and not (self.built_here and library.is_superseded):
            return [Fix(restore, command)]
        return [self.for_python(module)]

    def for_dll(self, module: str) -> list[Fix]:
        folder = self._prefix / "Library" / "bin"
        if self._origin.kind != "conda" or str(folder) in self._interpreter.variables.get(
            "PATH", ""
        ):
            return [self.for_python(module)]
        command = shell.prepend_to_variable("PATH", folder)
        return [Fix("Put conda's DLLs on PATH, as `conda activate` does", command)]

    def _rebuild(self, version: str) -> Fix:
        # All the headers, or the new build would lack a module that the old one has.
        rows = self._table["module"]
        wanted = [
            row for name, row in rows.items() if name in self._broken or "optional" not in row
        ]
        family = self._system.family or ""
        names = [self._table["compiler"], *(row.get("development", {}) for row in wanted)]
        headers = self._system.install({family: " ".join(n.get(family, "") for n in names)})
        build = self._pyenv() if self._origin.kind == "pyenv" else self._from_source(version)
        description = "Install the headers and build this Python again; its packages stay"
        return Fix(description, shell.chain(*filter(None, [headers, build])))

    def _pyenv(self) -> str:
        return shell.command(*self._origin.pyenv, "install", "--force", self._prefix.name)

    def _from_source(self, version: str) -> str:
        release = dotted(self._interpreter.version)
        address = f"https://www.python.org/ftp/python/{release}/Python-{version}.tgz"
        options = [f"--prefix={self._prefix}", "--without-ensurepip"]
        if self._origin.has_shared_library:
            options += ["--enable-shared", f"LDFLAGS=-Wl,-rpath,{self._prefix}/lib"]
        run = shell.command if self._origin.is_writable else self._system.as_root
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
        return wish(description, CondaInstall(spec, force=True, prefix=self._prefix))
