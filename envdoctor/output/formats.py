"""Writes a report in the format asked for."""

import re
from typing import TextIO

from envdoctor.model.report import Report


def write_report(
    report: Report, format_name: str, stream: TextIO, *, verbose: bool = False
) -> None:
    if format_name == "json":
        write_json(report.to_json(), stream)
    elif format_name == "markdown":
        from envdoctor.output.markdown import report_to_markdown

        stream.write(report_to_markdown(report))
    elif format_name == "junit":
        from envdoctor.output.junit import report_to_junit

        stream.write(report_to_junit(report))
    else:
        from envdoctor.output.console import Console
        from envdoctor.output.text import print_report

        print_report(report, Console(stream), verbose=verbose)


def write_json(document: object, stream: TextIO) -> None:
    """Writes JSON in ASCII, which every encoding of the stream leaves valid."""
    import json

    text = json.dumps(document, indent=2)
    if "\\ud" in text:
        # A file name that is not UTF-8 leaves lone surrogates, which strict parsers refuse.
        # They are spelled out, as in the text report.
        escapes = r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)"
        text = re.sub(escapes, lambda found: "\\" + found[1] if found[1] else found[0], text)
    stream.write(text + "\n")
