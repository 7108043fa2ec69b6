"""Finding and reading the files of stored outputs."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, read_head, walk
from drivebench_pipeline.models.outputs.columns import DoubtfulOutputsError
from drivebench_pipeline.models.outputs.rows import (
    StoredRow,
    cell,
    counted_from_base,
    prompt_id_of,
    stored_row,
)
from drivebench_pipeline.models.outputs.tables import REQUIRED_COLUMNS, is_results, read_rows, results_summary
from drivebench_pipeline.sources.colt.layout import is_colt, split_in

PROMPT_FILES = {"outputs.jsonl": "prompts.jsonl", "trajectory_outputs.jsonl": "trajectory_prompts.jsonl"}
"""The files of a run folder, each with the one beside it that says what was asked."""
RUN_NAME = re.compile(r".+_\d{8}_\d{6}")
_FILE_SUFFIXES = {".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".txt"}
_MAX_DEPTH = 5
_MAX_FILES_TO_RECOGNISE = 10_000
"""A run shows its first file long before this, and a dataset has millions."""
_HEAD_BYTES = 2**14
_RUN_KEYS = ("model", "adapter", "prompt", "max_new_tokens")
_FROM_PROMPTS = ("qa_type", "question_text", "prompt")


@dataclass
class Contents:
    rows: list[StoredRow] = field(default_factory=list)
    malformed: list[tuple[str, str]] = field(default_factory=list)
    """The place of each unusable line, and what is wrong with it."""
    models: set[str] = field(default_factory=set)
    run: dict[str, str] = field(default_factory=dict)
    """The settings in the summary of CoLT-Drive's results files."""


def is_outputs(path: Path) -> bool:
    """Whether a path holds a model's stored answers."""
    try:
        if path.is_dir():
            if _results_files(path):
                return not is_colt(path)
            return any(map(_is_output_file, islice(walk(path, _MAX_DEPTH), _MAX_FILES_TO_RECOGNISE)))
        return path.suffix.lower() in _FILE_SUFFIXES and bool(read_outputs([path], path, path).rows)
    except DoubtfulOutputsError:
        raise
    except InputError:
        return False


def output_files(path: Path) -> list[Path]:
    """The file itself, or the output files of the one run under a folder."""
    if path.is_file():
        return [path]
    if not path.is_dir():
        problem = "is no plain file or folder" if os.path.lexists(path) else "does not exist"
        raise InputError(path, problem, "Give a run folder, or a JSON Lines or CSV file of answers.")
    files = sorted(filter(_is_output_file, walk(path, _MAX_DEPTH)))
    files = files or _results_files(path)
    if not files:
        raise InputError(path, "holds no outputs.jsonl", "Give a run folder, or name the file of answers.")
    runs = sorted({_run_folder(file.relative_to(path)) for file in files})
    if len(runs) > 1:
        problem = f"holds {len(runs)} runs, such as {runs[0]} and {runs[1]}"
        raise InputError(path, problem, "Give each run a model entry of its own.")
    return files


def prompts_beside(file: Path) -> Path | None:
    name = PROMPT_FILES.get(file.name.lower())
    beside = as_on_disk(file.with_name(name)) if name else None
    return beside if beside and beside.is_file() else None


def _is_output_file(file: Path) -> bool:
    return file.name.lower() in PROMPT_FILES


def _results_files(folder: Path) -> list[Path]:
    """CoLT-Drive's results files directly in a folder: one for each split."""

    def holds_responses(file: Path) -> bool:
        try:
            text = read_head(file, _HEAD_BYTES)
        except OSError as error:
            raise InputError(file, f"cannot be read ({error.strerror})", "Restore or remove it.") from None
        return is_results(text) and '"response"' in text

    files = (file for file in walk(folder, 0) if file.suffix.lower() == ".json")
    return [file for file in files if file.is_file() and holds_responses(file)]


def _run_folder(file: Path) -> Path:
    """In `<run>/causal_<dataset>/<scene>/<sample>/<file>`, and wherever a folder is named like a run."""
    for folder in file.parents:
        if folder.name.startswith("causal_"):
            return folder.parent
        if RUN_NAME.fullmatch(folder.name):
            return folder
    return Path()


def read_outputs(files: list[Path], root: Path, shown_root: Path) -> Contents:
    """Every row, in order. Places start at `shown_root`, so that they do not depend on where `root` lies."""
    contents = Contents()

    def usable_lines(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
        shown = shown_root / os.path.relpath(file, root)
        for line, values in read_rows(file):
            if isinstance(values, str):
                contents.malformed.append((f"{os.path.normpath(shown)}, {line}", values))
            else:
                yield f"{os.path.normpath(shown)}, {line}", values

    for file in files:
        prompts = defaultdict(list)
        if prompts_file := prompts_beside(file):
            for _, asked in usable_lines(prompts_file):
                prompts[cell(asked, "question_id")].append(asked)
        of_file = _ids_from_folders(file) | {"split": _noted_run(file, contents)}
        for place, values in usable_lines(file):
            try:
                row = stored_row(place, of_file | _as_asked(values, prompts) | values)
            except ValueError as error:
                contents.malformed.append((place, str(error)))
                continue
            contents.rows += [row] if row else []
            contents.models.add(cell(values, "model"))
    _check_usable(root, contents)
    contents.rows = counted_from_base(contents.rows)
    return contents


def _noted_run(file: Path, contents: Contents) -> str | None:
    """Take in what a results file says of its run, and return the split that it seems to answer."""
    summary = (results_summary(file) if file.name.lower() not in PROMPT_FILES else None) or {}
    if summary.get("dry_run") is True:
        remedy = "Run the model, or remove `dry_run` from the summary to score them all the same."
        raise DoubtfulOutputsError(file, "comes from a dry run, whose responses no model wrote", remedy)
    for key in _RUN_KEYS:
        if (value := cell(summary, key)) and contents.run.setdefault(key, value) != value:
            problem = f"has another `{key}` than the results file before it"
            raise InputError(file, problem, "Give each run a model entry of its own.")
    return split_in(cell(summary, "data_dir")) or split_in(file.stem)


def _ids_from_folders(file: Path) -> dict[str, str]:
    if not file.parent.name.upper().startswith("SAMPLED_"):
        return {}
    return {"scene_id": file.parent.parent.name, "sample_id": file.parent.name}


def _as_asked(values: dict[str, Any], prompts: dict[str, list[dict[str, Any]]]) -> dict[str, Any]:
    """What the one stored prompt that belongs to a row adds to it."""
    found = [
        asked
        for asked in prompts.get(cell(values, "question_id"), [])
        if all(
            cell(asked, n) == cell(values, n) for n in ("scene_id", "sample_id") if n in asked and n in values
        )
    ]
    if len(found) > 1:
        found = [asked for asked in found if prompt_id_of(asked) == prompt_id_of(values)]
    return {name: found[0][name] for name in _FROM_PROMPTS if name in found[0]} if len(found) == 1 else {}


def _check_usable(root: Path, contents: Contents) -> None:
    if not contents.rows:
        first = "; {}: {}".format(*contents.malformed[0]) if contents.malformed else ""
        remedy = f"Each row needs {', '.join(REQUIRED_COLUMNS)}; for CoLT-Drive, sample_id and response."
        raise InputError(root, f"holds no answer{first}", remedy)
    if len(models := sorted(contents.models - {""})) > 1:
        problem = f"holds the answers of {len(models)} models, such as {models[0]!r} and {models[1]!r}"
        raise InputError(root, problem, "Split it into one file for each model.")
