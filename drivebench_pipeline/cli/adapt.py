"""`adapt`."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from drivebench_pipeline.cli import options
from drivebench_pipeline.cli.output import print_table, say
from drivebench_pipeline.errors import InputError, suggest

if TYPE_CHECKING:
    from drivebench_pipeline.project import Project


def adapt(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="By default, every adaptation.")
    ] = None,
    merge_only: Annotated[bool, typer.Option("--merge-only", help="Train nothing.")] = False,
    retry_failed: options.RetryFailed = False,
) -> None:
    """Merge checkpoints and train adapters, as `adaptations:` says. An interrupted training resumes."""
    from drivebench_pipeline.adaptation.stages import ADAPTATION, MERGING
    from drivebench_pipeline.cli.running import run_stages
    from drivebench_pipeline.config.loading import project_root
    from drivebench_pipeline.pipeline.scope import obsolete_manifests
    from drivebench_pipeline.project import Project, RunOptions

    def show(project: Project) -> None:
        for name in MERGING.sources(project):
            _print_checkpoints(project, name, with_adapter=not merge_only)

    stages = (MERGING,) if merge_only else ADAPTATION
    with Project(project_root(), RunOptions(adaptations=names or (), retry_failed=retry_failed)) as project:
        _check(project)
        if obsolete_manifests(project, stages):
            say("The folders of adaptations that were removed from the project stay.")
        elif not project.config.adaptations:
            raise InputError(project.config_path, "has no `adaptations`", "Add one; see docs/adaptation.md.")
        status = run_stages(project, stages, show)
    raise typer.Exit(status)


def _check(project: "Project") -> None:
    if "LOCAL_RANK" in os.environ:
        remedy = "Set `train.processes` and run it directly: it starts torchrun itself."
        raise InputError("drivebench adapt", "was started by a distributed launcher", remedy)
    for name in project.options.adaptations:
        if name not in project.config.adaptations:
            raise InputError(
                "NAME", f"unknown adaptation {name!r}", suggest(name, project.config.adaptations)
            )


def _print_checkpoints(project: "Project", name: str, *, with_adapter: bool) -> None:
    from drivebench_pipeline.storage.manifests import Partition
    from drivebench_pipeline.storage.tables.adaptation import ADAPTERS, MERGED_CHECKPOINTS, TRAINING_STEPS

    lake, partition = project.lake, Partition(name)
    rows = [
        (f"{m.method} at {m.alpha:g}", m.folder, f"{m.n_spherical + m.n_linear:,} tensors moved")
        for m in lake.read(MERGED_CHECKPOINTS, partition)
    ]
    for adapter in lake.read(ADAPTERS, partition) if with_adapter else []:
        steps = lake.read(TRAINING_STEPS, partition)
        losses = f"loss {steps[0].loss:.3f} at step 1, {steps[-1].loss:.3f} at step {len(steps):,}"
        rows.append((adapter.method, adapter.folder, losses))
    if rows:
        print_table(("checkpoint", "folder", "result"), rows, title=name)
