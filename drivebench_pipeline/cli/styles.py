"""What `run` prints of driving styles and alignment."""

from drivebench_pipeline.cli.output import print_table, say
from drivebench_pipeline.closed_loop.styles.results import Results
from drivebench_pipeline.closed_loop.styles.sheets import style_sheets
from drivebench_pipeline.project import Project


def print_styles(project: Project) -> None:
    results = Results(project, project.options.sources)
    sheets = [sheet for _, sheet in style_sheets(results)]
    for sheet in sheets:
        print_table(sheet.header, sheet.rows, title=sheet.title)
        for note in sheet.notes:
            say(note)
    for remark in results.remarks() if sheets else ():
        say(remark)
