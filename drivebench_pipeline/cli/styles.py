"""What `run` prints of driving styles and alignment."""

from drivebench_pipeline.cli.output import print_sheet, say
from drivebench_pipeline.closed_loop.styles.results import Results
from drivebench_pipeline.closed_loop.styles.sheets import style_sheets
from drivebench_pipeline.project import Project

_ALWAYS = ("style_by_instruction", "alignment", "ratings")
_ELSE_ONE_OF = ("style_by_target", "driver_clusters", "style_by_policy", "style_by_driver")


def print_styles(project: Project) -> None:
    """The report and `export` hold every sheet."""
    results = Results(project, project.options.sources)
    sheets = dict(style_sheets(results))
    shown = [name for name in _ALWAYS if name in sheets] or [n for n in _ELSE_ONE_OF if n in sheets][:1]
    for sheet in map(sheets.__getitem__, shown):
        print_sheet(sheet)
    for remark in results.remarks() if sheets else ():
        say(remark)
