"""A training manifest from built records, without any log that models are evaluated on."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from drivebench_pipeline.adaptation.examples import logged_action, regime_of, time_s
from drivebench_pipeline.construction.release.contents import parse_splits, recordings_of, split_of
from drivebench_pipeline.domain.records import RECORDS, SLOTS, Record, State
from drivebench_pipeline.domain.tables import Json
from drivebench_pipeline.errors import InputError, suggest
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog, is_imported
from drivebench_pipeline.storage.manifests import Partition
from drivebench_pipeline.storage.output_folder import File

_MANIFEST_NAME, _SUMMARY_NAME = "train.jsonl", "summary.json"
_PROMPT_NAME = "training"
_FRONT_CAMERA = "cam_front"
_TRAINING_SPLIT = "train"
_IN_EVALUATION_SPLIT = "in a log of an evaluation split of --splits"
_EVALUATION_SPLITS = {"val", "test", "navtest"}


def training_files(project: Project, named: Sequence[str], splits: str) -> list[File]:
    """Make the manifest of the named sources, and a count of what is in it and what was left out.

    The records of every source must be up to date.
    """
    training, shares = _training_sources(project, named), parse_splits(splits)
    if _TRAINING_SPLIT not in shares:
        raise InputError("--splits", f"has no split called {_TRAINING_SPLIT}", "Add it.")
    held_out = _evaluated_logs(project, training)
    lines, seen = [], set()
    left_out, targets = Counter[str](), Counter[str]()
    for name, record in _records(project, training):
        action, image = logged_action(record), _front_image(project, name, record)
        if record.recording in held_out:
            left_out["in a log of another source or of an official evaluation split"] += 1
        elif split_of(record.recording, shares) != _TRAINING_SPLIT:
            left_out[_IN_EVALUATION_SPLIT] += 1
        elif action is None or image is None:
            left_out["without a front image" if action else "without 3 s of future"] += 1
        elif image in seen:
            left_out["in another source too"] += 1
        else:
            seen.add(image)
            targets[", ".join(action)] += 1
            lines.append(json.dumps(_example(project, name, record, image, action)) + "\n")
    if not lines:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in left_out.items()) or "there is none"
        remedy = "Name training logs with camera images that no other source shares."
        if _IN_EVALUATION_SPLIT in left_out:
            remedy += " `--splits train=1` uses every log for training."
        raise InputError("--source", f"no sample can be trained on ({reasons})", remedy)
    summary = {"sources": training, "n_examples": len(lines), "targets": targets, "left_out": left_out}
    return [((_MANIFEST_NAME,), "".join(lines)), ((_SUMMARY_NAME,), json.dumps(summary, indent=2) + "\n")]


def _training_sources(project: Project, named: Sequence[str]) -> list[str]:
    sources = catalog(project)
    logs = [name for name in sources.names if not is_imported(project, name)]
    for wanted in named:
        if not any(sources.is_among(name, [wanted]) for name in logs):
            raise InputError("--source", f"{wanted!r} is not a source of driving logs", suggest(wanted, logs))
    if not logs:
        raise InputError(
            project.config_path, "has no source of logs to train on", "Add one: `drivebench add`."
        )
    if not named and len(logs) > 1:
        remedy = f"Name those to train on, among {', '.join(logs)}; the others are held out."
        raise InputError("--source", "is needed, since there are several sources of logs", remedy)
    return [name for name in logs if sources.is_among(name, named or None)]


def _records(project: Project, names: Sequence[str]) -> Iterator[tuple[str, Record]]:
    for name in names:
        for block in catalog(project).blocks(name):
            yield from ((name, record) for record in project.lake.read(RECORDS, Partition(name, block)))


def _evaluated_logs(project: Project, training: Sequence[str]) -> set[str]:
    """The logs of every other source, and of official validation and test splits."""
    sources, logs = catalog(project), set[str]()
    scenes = {scene for name in sources.names if name not in training for scene in sources.scenes(name)}
    for _, record in _records(project, sources.names):
        if record.scene_id in scenes or _EVALUATION_SPLITS.intersection((record.split or "").split("_")):
            logs.update(recordings_of([record]).values())
    return logs


def _front_image(project: Project, source: str, record: Record) -> Path | None:
    now = (image for image in record.images if (image.slot, image.camera) == (SLOTS[-1], _FRONT_CAMERA))
    path = next(map(catalog(project).source(source).image_path, now), None)
    return path.absolute() if path and path.is_file() else None


def _example(project: Project, source: str, record: Record, image: Path, action: tuple[str, str]) -> Json:
    target = "Lateral: {1}\nLongitudinal: {0}".format(*action)
    return {
        "sample_id": "/".join([source, *record.sample_key]),
        "log": record.recording,
        "image": str(image),
        "prompt": f"{_motion_text(record)}\n\n{project.prompt(_PROMPT_NAME)}",
        "target": target,
        "regime": regime_of(target),
    }


def _motion_text(record: Record) -> str:
    """Describe the ego's recent motion. Nothing in it is from after T=0 but the navigation command."""
    lines, before = ["## Your recent motion"], None
    for state in [*record.history, State(t_s=0, x_m=0, y_m=0, speed_mps=record.ego_speed_mps)]:
        if state.speed_mps is not None:
            lines.append(f"{state.t_s:+.1f} s: {state.speed_mps:.1f} m/s")
            if before:
                lines[-1] += f", {(state.speed_mps - before[1]) / (time_s(state) - before[0]):+z.1f} m/s²"
            before = time_s(state), state.speed_mps
    return "\n".join([*lines, *(["", "## Navigation", record.nav_command] if record.nav_command else [])])
