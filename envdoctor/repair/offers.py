"""Which of a report's fixes `fix` offers, and on what terms."""

from typing import NamedTuple

from envdoctor.model.findings import Finding, Fix
from envdoctor.model.repairs import Remind, RunInstaller
from envdoctor.model.report import Report
from envdoctor.repair.write_policy import WritePolicy


class OfferedRepair(NamedTuple):
    finding: Finding
    fix: Fix
    asks: bool
    objection: str | None
    """Why it will not be applied, whatever the answer."""

    @property
    def identity(self) -> str:
        """A key that findings with the same cure share, so that it is tried once."""
        return repr(self.fix.steps)

    @property
    def runs_installer(self) -> bool:
        return any(isinstance(step, RunInstaller) for step in self.fix.steps)


class FixOptions(NamedTuple):
    policy: WritePolicy
    lossless_only: bool
    """`--egg-info`: nothing that would need a yes."""
    named_checks: tuple[str, ...]
    """From `--only` on the command line. These may replace a framework."""

    def offers(self, report: Report) -> list[OfferedRepair]:
        return [offer for finding in report.faults if (offer := self.offer_for(finding))]

    def offer_for(self, finding: Finding) -> OfferedRepair | None:
        """Offers its best fix that has steps. A lesser one is never taken to spare a framework."""
        fix = _best_with_steps(finding)
        if fix is None or self.holds_back(finding):
            return None
        objection = next(filter(None, map(self.policy.objection, fix.steps)), None)
        asks = not fix.automatic or (
            not objection and any(map(self.policy.needs_consent, fix.steps))
        )
        return None if asks and self.lossless_only else OfferedRepair(finding, fix, asks, objection)

    def holds_back(self, finding: Finding) -> bool:
        fix = _best_with_steps(finding)
        return bool(fix and fix.replaces_framework and finding.check not in self.named_checks)


def _best_with_steps(finding: Finding) -> Fix | None:
    acting = (f for f in finding.fixes if any(not isinstance(step, Remind) for step in f.steps))
    return next(acting, None)
