"""`doctor`."""

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import ExitStatus, print_json, say

FINDINGS_SHOWN = 10


def doctor(as_json: options.AsJson = False) -> None:
    """Check the project, its credentials' presence and its lake. It changes nothing and asks no model."""
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.doctor.examining import examine

    examination = examine(project_root())
    if as_json:
        print_json(examination.as_dict())
    for check, findings in {} if as_json else examination.findings.items():
        if not findings:
            say(f"{check:<14} {'not checked' if findings is None else 'ok'}")
            continue
        for finding in sorted(findings, key=lambda finding: finding.severity)[:FINDINGS_SHOWN]:
            say(f"{check:<14} {finding.severity.capitalize()}: {finding}")
        if len(findings) > FINDINGS_SHOWN:
            say(f"{check:<14} {len(findings) - FINDINGS_SHOWN:,} more; --json lists them all.")
    if examination.errors:
        raise typer.Exit(ExitStatus.ITEMS_FAILED if examination.is_whole else ExitStatus.UNUSABLE_INPUT)
