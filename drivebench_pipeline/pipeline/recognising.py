"""What a path holds, for `add`; or else the likeliest reason why it holds nothing usable."""

import contextlib
import os
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from drivebench_pipeline.closed_loop.routes.folders import holds_results
from drivebench_pipeline.closed_loop.styles.layout import is_driver_logs
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_head, walk
from drivebench_pipeline.files.spreadsheets import MissingColumnError
from drivebench_pipeline.files.tables import OTHER_WORKBOOKS, TABLE_SUFFIXES
from drivebench_pipeline.models.outputs.reading import is_run_folder, read_outputs
from drivebench_pipeline.models.outputs.tables import Choice
from drivebench_pipeline.sources.archives import archive_stem
from drivebench_pipeline.sources.registry import RECOGNISERS
from drivebench_pipeline.storage.versions import LAKE_FORMAT

_PARTS = {
    "sample_data.json scene.json sample_annotation.json": (
        "nuScenes",
        "Give the folder that holds `v1.0-trainval` or `v1.0-mini`, with all its tables.",
    ),
    "annotations.feather city_se3_egovehicle.feather": (
        "an Argoverse 2 log",
        "Give the data root, `sensor`, a split, or a log's folder.",
    ),
    "active_qa.json dormant_qa.json distractor_qa.json graph.json state.json": (
        "a CausalDriveBench sample",
        "Give the dataset's folder, such as `causal_nuscenes`, which holds `<scene>/SAMPLED_<n>/`.",
    ),
    "gt.json": ("a CoLT-Drive sample", "Give its split's folder, which needs a manifest.json."),
    "metric_info.json": (
        "a closed-loop run",
        "Give the folder with the result files, or the one that holds `<driver>/data/`.",
    ),
}
"""By the names of files that give a dataset away: what they belong to, and which path to give."""
_ALL_KINDS = (
    "Give nuScenes, Argoverse 2 or OpenScene logs, a CausalDriveBench release, CoLT-Drive splits or "
    "results, Bench2Drive results, driver logs, a run folder or a table of outputs."
)
_MAX_DEPTH, _MAX_FILES = 5, 2000


class Recogniser:
    """A fault that one kind's test meets is kept, and reported only if the path is of no other kind."""

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._faults: dict[Path, InputError] = {}

    def kind(self, path: Path) -> str | None:
        return self.kind_at_top(path) or self.closed_loop_kind(path)

    def kind_at_top(self, path: Path) -> str | None:
        return self._first(path, {"outputs": self._is_outputs, **RECOGNISERS})

    def closed_loop_kind(self, path: Path) -> str | None:
        """These come last, since they may lie at any depth under a folder of other things."""
        return self._first(path, {"bench2drive": holds_results, "driver_logs": is_driver_logs})

    def _first(self, path: Path, tests: dict[str, Callable[[Path], object]]) -> str | None:
        for kind, holds in tests.items():
            try:
                if holds(path):
                    return kind
            except InputError as error:
                self._faults.setdefault(path, error)
            except OSError as error:
                fault = InputError(path, f"cannot be read ({error.strerror})", "Check the path.")
                self._faults.setdefault(path, fault)
        return None

    def _is_outputs(self, path: Path) -> bool:
        """A table with answers counts even if they cannot be used: opening it will say why."""
        if path.is_dir():
            return is_run_folder(path)
        if path.suffix.lower() not in (*TABLE_SUFFIXES, *OTHER_WORKBOOKS):
            return False
        try:
            read_outputs([path], path, Path(path.name), self._choice)
        except MissingColumnError as error:
            remedy = f"{error.remedy} A table of questions needs question and correct_answer."
            raise InputError(path, error.problem, remedy) from None
        except InputError:
            return not holds_results(path)
        return True

    def near_miss(self, path: Path) -> InputError:
        """The error for a path of no kind."""
        files = [path] if path.is_file() else []
        with contextlib.suppress(InputError):
            files = files or list(islice(walk(path, _MAX_DEPTH), _MAX_FILES))
        if path in self._faults and not files:
            return self._faults[path]
        for file in files:
            for names, (what, remedy) in _PARTS.items():
                if file.name.lower() in names.split():
                    found = "is" if file == path else f"holds {file.relative_to(path)}, which is"
                    return InputError(path, f"{found} only a part of {what}", remedy)
        return self._faults.get(path) or _by_suffix(path, files)


def _by_suffix(path: Path, files: list[Path]) -> InputError:
    if not files:
        return InputError(path, "holds no file", "Check the path, and that its disk is mounted.")
    for file in (file for file in files if path in (file, file.parent)):
        if archive_stem(file):
            return InputError(file, "is an archive", "Unpack it, and give the folder.")
        if file.suffix.lower() == ".pkl":
            remedy = "Keep OpenScene's logs in `navsim_logs/<split>/` or `meta_datas/<split>/`."
            return InputError(file, "is a pickle without the name or the folder of an OpenScene log", remedy)
        if file.suffix.lower() in TABLE_SUFFIXES and file.suffix.lower() != ".txt":
            problem = f"holds tables such as {file.name}, but no dataset or run"
            return InputError(path, problem, "If they hold answers or questions, give the files themselves.")
    return InputError(path, "holds nothing that drivebench recognises", _ALL_KINDS)


def is_lake(folder: Path) -> bool:
    return all(os.path.lexists(folder / name) for name in (LAKE_FORMAT.key, "_meta"))


def refuse_what_is_no_input(path: Path) -> None:
    """A lake's tables would pass for questions, and a pointer for a broken file."""
    for folder in (path, *path.parents):
        if is_lake(folder):
            remedy = "Run `drivebench export` in its project, and add the release or the runs that it writes."
            raise InputError(path, "is a lake" if folder == path else "lies in a lake", remedy)
    with contextlib.suppress(OSError):
        if read_head(path, 64).startswith("version https://git-lfs"):
            raise InputError(path, "is a Git LFS pointer, and not the file itself", "Run `git lfs pull`.")
