"""A campaign's folder. Runs are only ever added, and it is all that a replay needs."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from drivebench_pipeline.audits.routes.plans import FORMAT, Driven, Order, Plan
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import as_on_disk, json_lines, read_json, read_text
from drivebench_pipeline.files.spreadsheets import number
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.caching import file_digest
from drivebench_pipeline.storage.durable import write_whole
from drivebench_pipeline.storage.manifests import escape

PLAN_NAME, RUNS_NAME = "campaign.json", "runs.jsonl"
_COPY_AGAIN = "Copy the recording's whole folder again."


def folder_of(project: Project, name: str) -> str:
    """From the project's folder."""
    return project.config.audits[name].recording or f"audits/{escape(name).replace('..', '%2E%2E')}"


class Recording:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.plan_path, self.runs_path = as_on_disk(root / PLAN_NAME), as_on_disk(root / RUNS_NAME)
        self.damaged_lines: list[int] = []

    def digest(self) -> str:
        return fingerprint(
            [path.is_file() and file_digest(path) for path in (self.plan_path, self.runs_path)]
        )

    def plan(self) -> Plan:
        if not self.plan_path.is_file():
            raise InputError(
                self.root, f"holds no {PLAN_NAME}", "Give a folder that `drivebench audit` wrote."
            )
        content = read_json(self.plan_path)
        if isinstance(content, dict) and number(content.get("format", FORMAT)) != FORMAT:
            raise InputError(self.plan_path, "is in another format", "Upgrade drivebench.")
        try:
            return Plan.model_validate(content)
        except ValidationError as failure:
            error = failure.errors()[0]
            place = ".".join(map(str, error["loc"])) or "top"
            raise InputError(f"{self.plan_path} ({place})", error["msg"], _COPY_AGAIN) from None

    @cached_property
    def runs(self) -> dict[str, Driven]:
        """By id. Of a run that was tried again, the last line counts."""
        found = {}
        text = read_text(self.runs_path) if self.runs_path.exists() else ""
        for line, values in json_lines(text):
            try:
                found[values["run_id"]] = Driven.model_validate(values["result"])
            except (ValueError, LookupError, TypeError):
                self.damaged_lines.append(line)
        return found

    def start(self, plan: Plan) -> None:
        self._write(self.plan_path, plan.model_dump_json(indent=1).encode() + b"\n")
        if self.runs_path.exists():
            # A line that a kill cut short must not swallow the next, nor an editor's encoding garble it.
            self._write(self.runs_path, (read_text(self.runs_path).rstrip("\n") + "\n").encode())

    def add(self, order: Order, driven: Driven, playback: dict[str, Any] | None = None) -> Driven:
        """Tracks are kept only where a catch could be shown with them, and equal ones once."""
        if playback and (driven.outcome == "failed" or order.fault is None):
            digest = fingerprint(playback)
            self._write(self.playback_path(digest), orjson.dumps(playback))
            driven = driven.model_copy(update={"playback": digest})
        line = {
            "run_id": order.run_id,
            "route_id": order.route_id,
            "fault": order.fault and order.fault.family,
            "strength": order.fault and order.fault.strength,
            "trial": order.trial,
            "result": driven.model_dump(exclude_none=True),
        }
        self.runs[order.run_id] = driven
        with self.runs_path.open("ab") as file:
            file.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
            file.flush()
            os.fsync(file.fileno())
        return driven

    def playback_path(self, digest: str) -> Path:
        return self.root / "playback" / f"{digest}.json"

    def _write(self, path: Path, data: bytes) -> None:
        if not (path.is_file() and path.read_bytes() == data):
            write_whole(path, data)
