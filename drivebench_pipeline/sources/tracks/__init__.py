"""The kind `tracks`: any fleet's logs, as a folder of plain tables."""

from pathlib import Path
from typing import Literal

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import SHARE_ALIKE, Source, SourceContext, Terms
from drivebench_pipeline.sources.logs import LogEntry


class TracksEntry(LogEntry):
    """A folder with the tables `ego` and `boxes`, and perhaps `frames`, `cameras`, `lanes` and `signals`."""

    kind: Literal["tracks"]
    licence: str | None = None
    credit: str | None = None

    title = "tables of tracks"
    path_hint = "Give the folder that holds both `ego` and `boxes`, such as ego.csv and boxes.parquet."

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.sources.tracks.source import holds_tracks

        return holds_tracks(path)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.sources.tracks.source import TracksSource

        return {"": TracksSource(self, context)} if self.recognises(context.path) else {}

    @classmethod
    def near_miss(cls, path: Path, file: Path) -> InputError | None:
        if file.stem.lower() not in ("ego", "boxes"):
            return None
        found = "is" if file == path else f"holds {file.relative_to(path)}, which is"
        return InputError(path, f"{found} only one of the {cls.title}", cls.path_hint)

    def stated_terms(self) -> Terms:
        is_share_alike = "-".join((self.licence or "").lower().split()) == SHARE_ALIKE
        return Terms(SHARE_ALIKE if is_share_alike else self.licence, self.credit)
