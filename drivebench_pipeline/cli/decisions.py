"""What `run` prints about a CoLT-Drive split, below its leaderboard."""

from drivebench_pipeline.cli.output import print_sheet
from drivebench_pipeline.evaluation.export.decision_sheets import decision_sheets
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.tables.decisions import DECISION_LEADERBOARD, SPLIT_CONSISTENCY


def print_decisions(project: Project, source: str) -> None:
    tables = {
        table.name: project.lake.read_columns(table, Partition(source), *table.row.model_fields)
        for table in (DECISION_LEADERBOARD, SPLIT_CONSISTENCY)
    }
    for _, sheet in decision_sheets(source, tables):
        print_sheet(sheet)
