"""Writes a report in the format asked for."""

import re
import sys

from envdoctor.model.report import Report


def write_report(report: Report, format_name: str, *, verbose: bool = False) -> None:
    if format_name == "json":
        write_json(report.to_json())
    elif format_name == "markdown":
        from envdoctor.output.markdown import report_to_markdown

        sys.stdout.write(report_to_markdown(report))
    elif format_name == "junit":
        from envdoctor.output.junit import report_to_junit

        sys.stdout.write(report_to_junit(report))
    else:
        from envdoctor.output.console import Console
        from envdoctor.output.text import print_report

        print_report(report, Console(), verbose=verbose)


def write_json(document: object) -> None:
    """Writes JSON in ASCII, which every encoding of the stream leaves valid."""
    import json

    text = json.dumps(document, indent=2)
    if "\\ud" in text:
        # A file name that is not UTF-8 leaves lone surrogates, which strict parsers refuse.
        # They are spelled out, as in the text report.
        escapes = r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"
        text = re.sub(escapes, lambda found: "\\" + found[1] if found[1] else found[0], text)
    sys.stdout.write(text + "\n")
