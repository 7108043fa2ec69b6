"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from drivebench_pipeline.cli.output import complain
from drivebench_pipeline.project import Project

LOG_INTERVAL_S = 15


@contextmanager
def showing_progress(project: Project) -> Iterator[Progress]:
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Looking for stale work", total=None)
        last_logged = time.monotonic()

        def show(label: str, done: int, total: int) -> None:
            nonlocal last_logged
            progress.update(task, description=label, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - last_logged > LOG_INTERVAL_S:
                last_logged = time.monotonic()
                complain(f"{label}: {done}/{total}")

        project.on_progress, project.on_notice = show, complain
        yield progress
