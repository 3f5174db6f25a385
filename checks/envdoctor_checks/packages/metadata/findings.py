"""Turns damage into a finding, with the command that suits whose files they are."""

import re
from typing import NamedTuple

from envdoctor import (
    Finding,
    Fix,
    Installer,
    MoveAside,
    OwnCommand,
    Packages,
    Remind,
    Site,
    System,
    canonical_name,
    error,
    listed,
    note,
    shell,
    warning,
)
from envdoctor.frameworks import is_framework
from envdoctor.project import Project
from envdoctor_checks.packages.metadata.faults import MetadataFault, Owner, Reinstall


class FindingBuilder(NamedTuple):
    site: Site
    system: System
    own_command: OwnCommand
    installer: Installer | None
    packages: Packages
    project: Project | None

    def finding(self, fault: MetadataFault) -> Finding:
        usual = fault.owner is not None and fault.if_managed == "note"
        make = error if fault.stops_python else note if fault.harmless or usual else warning
        names = [reinstall.distribution.name for reinstall in self._needed(fault)]
        modules = [f"import:{name.replace('-', '_')}" for name in names]
        effects = [f"{kind}:{name}" for name in names for kind in ("missing", "files")]
        return make(
            fault.message,
            subject=fault.subject,
            evidence=fault.evidence,
            fixes=[Fix("Leave it to its package manager")] if usual else self._fixes(fault),
            explains=(*fault.explains, *effects, *modules),
        )

    def _fixes(self, fault: MetadataFault) -> list[Fix]:
        repair = fault.repair
        if repair and not repair.steps:
            return [repair]
        if fault.owner:
            return [self._by_its_manager(fault.owner, fault)]
        reinstall = [self._reinstall(fault.reinstall, fault)] if fault.reinstall else []
        if repair is None:
            return reinstall
        if not any(map(fault.path.is_relative_to, self.site.own)):
            return [self._outside_the_environment(repair, fault), *reinstall]
        # Once the last record of a package is moved aside, no check can tell that it was there.
        reminders = [
            Remind(f"If you still need {reinstall.distribution.title}, install it again", install)
            for reinstall in fault.lost
            if (install := self._install(reinstall).command)
        ]
        command = self.own_command("fix", "--egg-info")
        moving = repair._replace(command=command, steps=(*repair.steps, *reminders), automatic=True)
        if needed := self._needed(fault):
            titles = listed([reinstall.distribution.title for reinstall in needed])
            both = shell.chain(
                command, *(self._install(reinstall).command or "" for reinstall in needed)
            )
            return [Fix(f"{repair.description}, and install {titles} again", both), moving]
        return [moving, *reinstall]

    def _needed(self, fault: MetadataFault) -> list[Reinstall]:
        """The lost packages whose absence is a fault too, so the cure must bring them back."""
        if not fault.lost or fault.owner or fault.path.parent not in self.site.own:
            return []
        wanted = {package.name for package in self.packages if package.headers}
        for text in (
            text for package in self.packages for text in package.requires if ";" not in text
        ):
            wanted.add(canonical_name(re.split(r"[^\w.-]", text)[0]))
        for line in self.project.requirements if self.project else ():
            if line.role == "main" and not line.constraint:
                wanted.add(line.name)
        lost = (reinstall for reinstall in fault.lost if reinstall.distribution.name in wanted)
        return [reinstall for reinstall in lost if self._install(reinstall).command]

    def _install(self, reinstall: Reinstall) -> Fix:
        if not self.installer or not reinstall.source:
            return Fix("")
        # Without --ignore-installed, pip would first uninstall by the damaged record.
        arguments = ("install", "--ignore-installed", "--no-deps", *reinstall.source)
        return self.installer.sequence("", arguments)

    def _outside_the_environment(self, repair: Fix, fault: MetadataFault) -> Fix:
        description = f"{repair.description}; other environments may use this folder too"
        moved = [step.path for step in repair.steps if isinstance(step, MoveAside)]
        command = shell.chain(*(shell.move(path, fault.spare_names[path]) for path in moved))
        asking = self.own_command("fix", "--only", "packages.metadata", "--yes")
        return repair._replace(description=description, command=command or asking)

    def _reinstall(self, reinstall: Reinstall, fault: MetadataFault) -> Fix:
        distribution = reinstall.distribution
        description = f"Reinstall {distribution.title}"
        if not reinstall.same_version:
            description = f"Replace {distribution.title} with its newest release"
        install = self._install(reinstall)
        if not install.command:
            return Fix(f"{description}, the way it was installed in {distribution.location}")
        moves = [shell.move(path, fault.spare_names[path]) for path in reinstall.in_the_way]
        return Fix(
            description,
            shell.chain(*moves, install.command),
            install.steps and (*map(MoveAside, reinstall.in_the_way), *install.steps),
            replaces_framework=is_framework(distribution.name),
        )

    def _by_its_manager(self, owner: Owner, fault: MetadataFault) -> Fix:
        if owner.manager == "system":
            names = {self.system.family or "": owner.package}
            command = self.system.install(names, reinstall=True) if owner.package else None
            return Fix("It belongs to the system's package manager: reinstall it there", command)
        description = "It belongs to conda: reinstall it there"
        if self.installer is None or owner.prefix is None:
            return Fix(description)
        conda = self.installer._replace(prefix=owner.prefix)
        fix = conda.conda_install(description, "--force-reinstall", owner.package)
        if fault.subject.endswith(":duplicate"):  # conda's record is then the true one
            command = shell.chain(fix.command or "", self.own_command("fix", "--egg-info"))
            fix = fix._replace(command=command)
        return fix._replace(replaces_framework=is_framework(owner.package.partition("=")[0]))
