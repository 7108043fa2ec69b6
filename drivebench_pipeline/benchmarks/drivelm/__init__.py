"""DriveLM: questions about nuScenes keyframes, in the data set's layout or in the challenge's."""

from pathlib import Path
from typing import Literal

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, read_head
from drivebench_pipeline.sources.base import Source, SourceContext, SourceKind

_HEAD_BYTES = 2**16


class DriveLmEntry(SourceKind):
    """One of DriveLM's JSON files of questions."""

    kind: Literal["drivelm"]
    images: str | None = None
    """The nuScenes folder, which holds `samples`. By default `nuscenes`, beside the file or its folder."""

    holds = "benchmark"
    benchmark = "drivebench_pipeline.benchmarks.drivelm.benchmark.DriveLmBenchmark"
    title = "DriveLM questions"
    path_hint = "Give one JSON file, such as `v1_1_train_nus.json` or the challenge's `test_eval.json`."

    @classmethod
    def recognises(cls, path: Path) -> bool:
        return (
            path.suffix.lower() == ".json"
            and path.is_file()
            and '"key_frames"' in read_head(path, _HEAD_BYTES)
        )

    @classmethod
    def near_miss(cls, path: Path, file: Path) -> InputError | None:
        if not cls.recognises(file):
            return None
        return InputError(path, f"holds {cls.title}, such as {file.relative_to(path)}", cls.path_hint)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.benchmarks.drivelm.benchmark import DriveLmSource

        file = context.path
        usual = [file.parent / "nuscenes", file.parent.parent / "nuscenes"]
        images = context.resolve(self.images) if self.images else next(filter(exists, usual), usual[0])
        return {"": DriveLmSource(file, images)} if file.is_file() else {}
