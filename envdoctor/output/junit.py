"""The health report as JUnit XML: a test case for each check."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from envdoctor.base.text import printable
from envdoctor.model.findings import Finding
from envdoctor.model.report import CheckResult, Report, area_of

_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def report_to_junit(report: Report) -> str:
    """Returns ASCII XML, in which a case fails exactly when its check fails the command."""
    root = Element("testsuites", name="envdoctor")
    suite = SubElement(root, "testsuite", name="envdoctor", hostname=printable(report.host))
    if report.created:
        suite.set("timestamp", report.created.removesuffix("Z"))
    properties = SubElement(suite, "properties")
    for name, value in ("python", report.python), ("version", report.version):
        SubElement(properties, "property", name=name, value=printable(value or ""))
    suite.extend([_case(check, report) for check in report.checks])
    for total, tag in _TOTALS.items():
        suite.set(total, str(len(list(suite.iter(tag)))))
    for total in ("tests", "failures", "errors"):
        root.set(total, suite.attrib[total])
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _case(check: CheckResult, report: Report) -> Element:
    area = printable(f"envdoctor.{area_of(check.id)}")
    case = Element("testcase", classname=area, name=printable(check.id), time="0")
    details = "\n\n".join(
        _described(finding) for finding in report.findings if finding.check == check.id
    )
    summary = printable(check.summary)
    if check.status == "error" or (check.status == "warning" and report.strict):
        SubElement(case, "failure", message=summary, type=check.status).text = details
        return case
    if check.status == "unknown" and report.strict:
        SubElement(case, "error", message=summary, type=check.status)
    elif check.status in ("unknown", "skipped"):
        reason = summary if check.status == "skipped" else f"unknown: {summary}"
        SubElement(case, "skipped", message=reason)
    if details:
        SubElement(case, "system-out").text = details
    return case


def _described(finding: Finding) -> str:
    lines = [f"{finding.severity} {finding.key}: {finding.message}"]
    lines += [f"  {line}" for line in finding.evidence]
    for position, fix in enumerate(finding.fixes):
        lines.append(f"{'Or' if position else 'Fix'}: {fix.description}")
        lines += [f"  {fix.command}"] if fix.command else []
    return "\n".join(map(printable, lines))
