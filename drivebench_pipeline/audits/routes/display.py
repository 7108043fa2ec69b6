"""A route audit's rows, and its findings in words, for the terminal and the report alike."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median_low

from drivebench_pipeline.audits import tables
from drivebench_pipeline.audits.routes.stages import names_in_scope
from drivebench_pipeline.audits.tables import (
    AuditCampaign,
    AuditCase,
    AuditFault,
    AuditRun,
    AuditThreshold,
    AuditVerdict,
)
from drivebench_pipeline.domain.text import first_few
from drivebench_pipeline.project import Project
from drivebench_pipeline.reporting.display import Printed, PrintedTable
from drivebench_pipeline.storage.manifests import Partition

_NAMES_SHOWN = 12


@dataclass(frozen=True)
class RouteAuditResults:
    """The rows of one route audit."""

    name: str
    campaign: AuditCampaign
    runs: list[AuditRun]
    thresholds: list[AuditThreshold]
    verdicts: list[AuditVerdict]
    cases: list[AuditCase]
    faults: list[AuditFault]

    @property
    def totals(self) -> dict[str, int]:
        baselines = Counter(case.baseline for case in self.cases)
        caught = sum(fault.verdict == "caught" for fault in self.faults)
        return {
            "routes_scored": baselines["passes"],
            "set_aside": baselines["fails"] + baselines["flaky"],
            "catches": sum(fault.n_caught for fault in self.faults),
            "faults_caught": caught,
            "catching_all": sum(0 < len(case.catches) == caught for case in self.cases),
            "duplicates": sum(case.is_duplicate for case in self.cases),
            "minimal_suite": sum(case.in_minimal_suite for case in self.cases),
        }

    @property
    def setting(self) -> str:
        row = self.campaign
        return (
            f"{row.policy} in {row.simulator}: {row.n_runs:,} runs, {row.n_unscored:,} unscored; "
            f"{row.n_baselines} clean and {row.n_trials} with each fault."
        )

    def findings(self) -> list[tuple[str, str]]:
        """What the audit found, as titled lines."""
        totals, cases, campaign = self.totals, self.cases, self.campaign
        checks = Counter(check for row in self.verdicts for check in row.checks[:1])
        may_catch = {row.case_id for row in self.verdicts if row.verdict not in ("missed", "not_delivered")}

        def faults(verdict: str) -> str:
            return _listed(fault.fault for fault in self.faults if fault.verdict == verdict)

        def routes(*baselines: str) -> str:
            return _listed(case.case_id for case in cases if case.baseline in baselines)

        found = {
            "Faults caught": faults("caught") or "none",
            "Nothing catches": faults("missed"),
            "Not caught, with undecided pairs": faults("undecided"),
            "Never delivered": faults("not_delivered"),
            "Catches": ", ".join(f"{count:,} by {check}" for check, count in checks.most_common()),
            "Minimal suite": _listed(case.case_id for case in cases if case.in_minimal_suite),
            "Routes scored": f"{totals['routes_scored']:,}; catching every caught fault: "
            f"{totals['catching_all']:,}; duplicates: {totals['duplicates']:,}",
            "Catch nothing": _listed(case.case_id for case in cases if case.case_id not in may_catch),
            "Set aside, failing": routes("fails"),
            "Set aside, flaky": routes("flaky"),
            "Without a baseline": routes("unscored"),
            "Checks that never fire": _listed(campaign.silent_checks),
            "Not in this simulator": _listed(campaign.absent_checks),
        }
        return [(title, text) for title, text in found.items() if text]

    def fault_table(self) -> PrintedTable:
        """Each fault's verdict, and on how many routes it had each outcome."""
        ticks = defaultdict(list)
        for run in self.runs:
            if run.purpose == "trial" and run.outcome != "unscored" and run.n_changed_ticks:
                ticks[run.fault].append(run.n_changed_ticks)
        rows = [
            [
                *(row.fault, row.verdict.replace("_", " ")),
                *map(str, (row.n_caught, row.n_missed, row.n_undecided, row.n_not_delivered)),
                str(median_low(ticks[row.fault] or [0])),
            ]
            for row in self.faults
        ]
        header = ["Fault", "Verdict", "Caught", "Missed", "Undecided", "Not delivered", "Median ticks"]
        return PrintedTable(f"{self.name}: {self.setting}", header, rows)

    def threshold_table(self) -> PrintedTable:
        """A route in each row, and a kind of fault in each column."""
        titles = {
            row.fault_kind: f"{row.fault_kind} ({row.unit})" if row.unit else row.fault_kind
            for row in self.thresholds
        }
        cells = {(row.route_id, row.fault_kind): _threshold(row) for row in self.thresholds}
        routes = sorted({route for route, _ in cells})
        rows = [[route, *(cells[route, kind] for kind in titles)] for route in routes]
        return PrintedTable(
            "The strength at which each route first notices", ["Route", *titles.values()], rows
        )


def route_audits(project: Project) -> Iterator[RouteAuditResults]:
    """The results of the audits within scope that have verdicts."""
    read = project.lake.read
    for name in names_in_scope(project):
        at = Partition(name)
        if (cases := read(tables.AUDIT_CASES, at)) and (campaigns := read(tables.AUDIT_CAMPAIGNS, at)):
            runs, thresholds = read(tables.AUDIT_RUNS, at), read(tables.AUDIT_THRESHOLDS, at)
            verdicts, faults = read(tables.AUDIT_VERDICTS, at), read(tables.AUDIT_FAULTS, at)
            yield RouteAuditResults(name, campaigns[0], runs, thresholds, verdicts, cases, faults)


def printed_results(project: Project) -> Iterator[Printed]:
    """What `audit routes` prints when it ends."""
    for results in route_audits(project):
        yield results.fault_table()
        yield ""
        yield from (f"{title}: {text}" for title, text in results.findings())
        if results.thresholds:
            yield results.threshold_table()
    yield (
        "\nThese verdicts hold only for this policy and these faults. In `drivebench report` you can watch "
        "the runs in which a fault was caught."
    )


def _threshold(row: AuditThreshold) -> str:
    if row.outcome in ("found", "always"):
        return f"{row.noticed_at:g} (mildest)" if row.outcome == "always" else f"{row.noticed_at:g}"
    return row.outcome.replace("_", " ")


def _listed(names: Iterable[str]) -> str:
    return first_few(list(names), _NAMES_SHOWN)
