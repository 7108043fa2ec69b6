"""Changes that could cost a project its answers although the user did not ask for new ones.

Finding them reads no row. Whether one does cost anything is for a rehearsal to tell.
"""

import contextlib
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

from drivebench_pipeline.construction.records import RecordsStage
from drivebench_pipeline.construction.verification.review_files import orphaned_reviews
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.engine.staleness import upgraded_partitions
from drivebench_pipeline.models.journal import journal_summary
from drivebench_pipeline.models.predictions import PredictionsStage
from drivebench_pipeline.models.presets import PACKAGED_PRESETS
from drivebench_pipeline.models.servers import hosted_entries, server_label
from drivebench_pipeline.pipeline.stages import CONSTRUCTION, STAGES
from drivebench_pipeline.project import Project, packaged_prompts
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.durable import seal, unseal
from drivebench_pipeline.storage.manifests import Manifest

_LAST_RUN = "_meta/last-run.json"
"""The release of drivebench, and each hosted model's server, with which the project was last up to date."""


@dataclass(frozen=True)
class Renaming:
    """A removed source, and the new one that seems to be the same under another name."""

    old: str
    new: str
    has_orphaned_reviews: bool
    models: frozenset[str]
    """Those that answered it under its old name."""


def upgraded_sources(project: Project) -> list[str]:
    """The sources that another version of some stage built, and that models have answered."""
    return [
        source
        for source in catalog(project).names
        if any(upgraded_partitions(project, stage, source) for stage in CONSTRUCTION)
        and answered_partitions(project, source)
    ]


def answered_partitions(project: Project, source: str) -> list[Manifest]:
    """The predictions of the configured models, other than baselines, that hold or await an answer."""
    models = {name for name, entry in project.config.models.items() if entry.kind != "baseline"}
    return [
        manifest
        for manifest in project.lake.manifests()
        if (manifest.stage, manifest.partition.source) == (PredictionsStage.name, source)
        and manifest.partition.model in models
        and manifest.count("done", "pending")
    ]


def renamed_sources(project: Project) -> list[Renaming]:
    """Each source that is not built yet, and has the scenes of a removed one with answers or reviews."""
    sources, lake = catalog(project), project.lake
    built = [manifest for manifest in lake.manifests() if manifest.stage == RecordsStage.name]
    unbuilt = sorted(set(sources.names) - {manifest.partition.source for manifest in built})
    if not unbuilt:
        return []
    reviewed = {(o.folder, o.source) for o in orphaned_reviews(project) if o.source in unbuilt}
    alike = {
        (manifest.partition.source, new)
        for manifest in built
        if not sources.may_have(manifest.partition.source) and lake.is_sound(manifest.ledger)
        for new in unbuilt
        if any(key[0] in sources.scenes(new) for key in lake.ledger(manifest))
    }
    renamings = []
    for old, new in sorted(reviewed | alike):
        models = frozenset(manifest.partition.model for manifest in answered_partitions(project, old))
        if models or (old, new) in reviewed:
            renamings.append(Renaming(old, new, (old, new) in reviewed, models))
    return renamings


def was_upgraded(project: Project) -> bool:
    """Whether the journal's replies may have been asked for by another release, in other words."""
    return (
        _last_run(project).get("release") != release_fingerprint()
        and journal_summary(project.lake.store)[0] > 0
    )


def moved_models(project: Project) -> dict[str, str | None]:
    """The former server of each hosted entry that names the same model at another one."""
    before = _last_run(project).get("servers", {})
    return {
        name: before[name]["server"]
        for name, now in _servers(project).items()
        if name in before and before[name]["model"] == now["model"] and before[name] != now
    }


def record_run(project: Project, *, is_up_to_date: bool) -> None:
    """Note the release and servers. Until the project is up to date, a change in them stays noticeable."""
    last, release, servers = _last_run(project), release_fingerprint(), _servers(project)
    if not is_up_to_date:
        servers |= {name: last["servers"][name] for name in moved_models(project)}
        if was_upgraded(project):
            release = last.get("release", "")
    project.lake.put(_LAST_RUN, seal({"release": release, "servers": servers}))


def _last_run(project: Project) -> dict[str, Any]:
    with contextlib.suppress(ValueError, TypeError):  # Without it, every reply may be another release's.
        return unseal(project.lake.store.get(_LAST_RUN) or b"")
    return {}


def release_fingerprint() -> str:
    """Identify this release. Copies from git share a version, so stages, prompts and presets count too."""
    texts = [*packaged_prompts(), PACKAGED_PRESETS.read_text(encoding="utf-8")]
    return fingerprint(version("drivebench-pipeline"), [stage.version for stage in STAGES], texts)


def _servers(project: Project) -> dict[str, dict[str, str | None]]:
    return {
        name: {
            "model": fingerprint(entry.kind, entry.model, entry.revision),
            "server": server_label(project, entry),
        }
        for _, name, entry in hosted_entries(project)
    }
