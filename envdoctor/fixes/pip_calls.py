"""Makes pip's calls, from the right sources, keeping the frameworks and the project's pins."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from envdoctor import knowledge
from envdoctor.base import shell
from envdoctor.base.specs import Spec, can_be_met, parse_spec, project_of, satisfies
from envdoctor.base.text import listed
from envdoctor.facts.packages.inventory import Inventory
from envdoctor.fixes.installer import Installer
from envdoctor.fixes.no_command import NoCommand
from envdoctor.fixes.package_sources import PackageSources, can_be_printed, is_public_url
from envdoctor.fixes.resolver import Resolver, joined_specifier
from envdoctor.knowledge.frameworks import is_framework
from envdoctor.model.findings import Fix
from envdoctor.model.wishes import Install

_MOST_PINS_NAMED = 8


class Calls(NamedTuple):
    """What grants a run of like wishes."""

    parts: tuple[tuple[str, ...] | Fix, ...]
    """pip's calls, and finished fixes such as conda's."""
    description: str = ""
    """For a check that gave none."""
    replaced: tuple[str, ...] = ()
    """The installed frameworks that it changes."""
    against: tuple[str, ...] = ()
    """Whose requirements it does not meet."""
    makes_a_venv: bool = False
    """Where the system manages the Python, it can go into a new venv."""
    remark: str = ""
    """To add to the description."""


class PipCalls:
    def __init__(
        self,
        installer: Installer,
        inventory: Inventory,
        resolver: Resolver,
        sources: PackageSources,
        folder: Path,
        takes_back: str,
    ) -> None:
        """`takes_back` is the remark on a change that the project's tool may undo."""
        self._installer, self._folder, self._takes_back = installer, folder, takes_back
        self._inventory, self._resolver, self._sources = inventory, resolver, sources

    def as_written(self, wishes: Sequence[Install], changing: set[str]) -> Calls:
        """Installs them with the wishes' own options, and moves nothing to make room."""
        first, specs = wishes[0], specs_of(wishes)
        names = [spec.name for spec in specs]
        options = ["--force-reinstall", "--no-cache-dir"] if first.force else []
        if not first.dependencies:
            options.append("--no-deps")
        if first.from_source:
            options += ["--no-build-isolation", "--no-binary", ",".join(names)]
        if index := first.index_url or self._sources.torch_index_for(names):
            only = first.index_url or not first.dependencies
            options += ["--index-url" if only else "--extra-index-url", index]
        elif first.find_links:
            options += ["--no-index", "--find-links", first.find_links]
        else:
            options += self._index_options(specs)
        # Forced, the pins would be reinstalled too.
        kept = self._pins(changing) if first.dependencies and not first.force else []
        chosen = first.index_url or first.find_links
        before, pins = ([], []) if chosen else self._from_private_sources(specs)
        if first.force and any(
            project_of(pin) in names for pin in pins
        ):  # which would fetch it again, from the other index
            raise NoCommand(f"Reinstall {listed(names, 3)} with the project's installer")
        if first.dependencies and not first.force:
            kept += [pin for pin in pins if pin not in kept]
        call = ("install", *options, *(wish.requirement for wish in wishes), *kept)
        replaced = self.replaced(s.name for s in specs if first.force or self.changes(s))
        remark = self._takes_back if any(map(self.changes, specs)) else ""
        description = f"Install {listed(names, 3)}"
        return Calls((*before, call), description, replaced, makes_a_venv=True, remark=remark)

    def torch_first(
        self, specs: list[Spec], changing: set[str], spelling: dict[str, str], kept: list[Spec]
    ) -> Calls:
        """A package whose build imports torch comes last, and is built in the environment."""
        table = knowledge.table("compatibility")["torch"]
        needs, named = table["builds"], {spec.name for spec in specs}
        more = (Spec(n) for spec in specs for n in table["builds_need"].get(spec.name, ()))
        specs = [*specs, *(spec for spec in more if spec.name not in named and self.changes(spec))]
        builds = [spec for spec in specs if spec.name in needs and self.changes(spec)]
        roots = filter(None, map(self._sources.root_with_options, builds))
        if self._installer.externally_managed or any(map(self._sources.has_hashes, roots)):
            builds = []
        if not builds:
            return self._with_pip(specs, changing, spelling, kept) if specs else Calls(())
        names = ("torch", "setuptools", "wheel", *(n for spec in builds for n in needs[spec.name]))
        absent = [
            n
            for n in dict.fromkeys(names)
            if n not in {*changing} and not self._inventory.version(n)
        ]
        first = [spec for spec in specs if spec not in builds]
        first += (self._resolver.resolve(Spec(name), changing).wanted for name in absent)
        changing = {*changing, *absent}
        before = self._with_pip(first, changing, spelling, kept) if first else Calls(())
        kept = [*kept, *(spec for spec in first if is_framework(spec.name) and spec.specifier)]
        after = self._with_pip(builds, changing, spelling, kept, "--no-build-isolation")
        remark = f" (this may compile {listed([s.name for s in builds])}, which takes a while)"
        parts = (*before.parts, *after.parts)
        return after._replace(parts=parts, replaced=before.replaced, remark=remark)

    def _with_pip(
        self,
        specs: list[Spec],
        changing: set[str],
        spelling: dict[str, str],
        kept: list[Spec],
        *flags: str,
    ) -> Calls:
        """`kept` are what an earlier command of the same fix has installed."""
        lines = {spec.name: self._sources.line_for(spec) for spec in specs}
        located = {name for name, line in lines.items() if line and line.spec.url}
        before, private_pins = self._from_private_sources(specs, located=located)
        root = self._sources.file_to_install(specs)
        options, unmet = [], set()
        if root:
            options = ["-r", shell.short_path(root, self._folder)]
            unmet = self._sources.unmet_in(root)
            listed_so = {str(line.spec) for line in lines.values() if line and line.root == root}
            specs = [spec for spec in specs if str(spec) not in listed_so]
        else:
            options = self._index_options(specs)
        if index := self._sources.torch_index_for(lines.keys()):
            options += ["--extra-index-url", index]
        arguments = []
        for spec in specs:
            url = line.spec.url if (line := lines[spec.name]) and line.root != root else ""
            if url and not is_public_url(url):
                raise NoCommand(
                    f"Install {spec.name} from its own source, with the project's installer"
                )
            arguments.append(
                f"{spec._replace(specifier='')} @ {url}"
                if url
                else spelling.get(str(spec), str(spec))
            )
        arguments += [*map(str, kept), *self._pins(changing | unmet, root)]
        arguments += [pin for pin in private_pins if pin not in arguments]
        if root and self._sources.has_hashes(root):  # pip accepts nothing without one beside it
            options, arguments = options[:2], []
        call = ("install", *flags, *options, *arguments)
        return Calls((*before, call), replaced=self.replaced(unmet), makes_a_venv=True)

    def _from_private_sources(
        self, specs: list[Spec], located: Collection[str] = ()
    ) -> tuple[list[tuple[str, ...]], list[str]]:
        """Returns the calls that fetch private packages first, and the pins that then keep them.

        pip cannot tie a name to an index: given two, it takes the higher version from either.
        The `located` ones are passed by their URL anyway.
        """
        by_options: dict[tuple[str, ...], list[str]] = {}
        pins, wanted = [], {spec.name for spec in specs}
        served = {self._sources.root_with_options(spec) for spec in specs}
        for spec, source in self._sources.private_among(specs):
            if spec.name in located or (source.serves_all and source.file in served):
                continue
            stays = spec.name not in wanted and is_framework(spec.name)
            if not self.changes(spec) or (stays and spec.name in self._inventory.packages):
                pins += [f"{spec.name}=={self._inventory.version(spec.name)}"]
                continue
            if not (
                can_be_printed(source.options) if source.options else is_public_url(source.url)
            ):
                raise NoCommand(
                    f"Install {spec.name} from its own source, with the project's installer"
                )
            argument = str(spec) if source.options else f"{spec.name} @ {source.url}"
            by_options.setdefault(source.options, []).append(argument)
            pins.append(str(spec))
        calls = [("install", "--no-deps", *key, *names) for key, names in by_options.items()]
        return calls, pins

    def _index_options(self, specs: list[Spec]) -> list[str]:
        options: list[str] = []
        for root in dict.fromkeys(map(self._sources.root_with_options, specs)):
            named = self._sources.index_options(root)
            if named is None:
                names = listed([spec.name for spec in specs])
                raise NoCommand(f"Install {names} from the index that the project names")
            options += named
        return options

    def _pins(self, changing: set[str], root: object = None) -> list[str]:
        """Returns pip's arguments that keep all else in place. `root` is passed with `-r`."""
        packages = self._inventory.packages
        pins = [pin for pin in self._resolver.pins_to_keep(changing) if pin.line]
        pins = [pin for pin in pins if pin.line and pin.line.root != root]
        # Naming a pin would install it, so those of absent packages need their file.
        absent = [pin for pin in pins if pin.spec.name not in packages]
        unnamed = pins if len(pins) - len(absent) > _MOST_PINS_NAMED else absent
        files = dict.fromkeys(pin.line.file for pin in unnamed if pin.line)
        usable = [
            file
            for file in files
            if not any(map(is_framework, changing.intersection(p.name for p in packages)))
            and self._sources.serves_as_constraints(file, changing)
        ]
        kept = {spec.name: str(spec) for spec in self._resolver.caps_to_keep(changing)}
        for pin in pins:
            name = pin.spec.name
            if pin.met and name in packages and pin.line and pin.line.file not in usable:
                kept.setdefault(name, name + joined_specifier([pin.spec.specifier]))
        for framework in self._resolver.frameworks_to_keep(changing):
            kept[framework.name] = f"{framework.name}=={framework.version}"
        paths = (shell.short_path(file, self._folder) for file in usable)
        return [*kept.values(), *(word for path in paths for word in ("-c", path))]

    def changes(self, spec: Spec) -> bool:
        installed = self._inventory.packages.get(spec.name)
        return not installed or not satisfies(installed.version, spec.specifier)

    def replaced(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(f"{f.title} {f.version}" for f in self._resolver.frameworks_among(names))


def specs_of(wishes: Sequence[Install]) -> list[Spec]:
    """Returns one for each project that is named."""
    specs: dict[str, Spec] = {}
    for wish in wishes:
        spec = parse_spec(wish.requirement)
        if spec is None or spec.url:
            raise NoCommand(f"Install {project_of(wish.requirement)} as {wish.requirement!r} says")
        known = specs.setdefault(spec.name, spec)
        if not can_be_met(known.specifier, spec.specifier):
            raise NoCommand(f"Choose between {known} and {spec}")
        both = joined_specifier([known.specifier, spec.specifier])
        specs[spec.name] = Spec(spec.name, both, tuple(sorted({*known.extras, *spec.extras})))
    return list(specs.values())
