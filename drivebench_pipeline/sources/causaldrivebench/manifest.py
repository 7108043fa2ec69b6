"""What a release's manifest promises. The folders decide what is read; the manifest shows what got lost."""

from dataclasses import dataclass, field
from pathlib import Path

from drivebench_pipeline.domain.rows import Json
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import exists, read_json
from drivebench_pipeline.sources.causaldrivebench.layout import MANIFEST, SAMPLE_FILES, Listed, dataset_of
from drivebench_pipeline.sources.causaldrivebench.values import mapping, objects, text

_NAMED_IN_MESSAGE = 10


@dataclass(frozen=True)
class Promise:
    files: list[str] = field(default_factory=list)
    source_suffix: str | None = None


@dataclass(frozen=True)
class Manifest:
    samples: dict[tuple[str, str], Promise]
    warnings: list[str]


def manifest_paths(folder: Path) -> list[Path]:
    return [folder / MANIFEST, folder.parent / MANIFEST]


def read_manifest(folder: Path, scenes: dict[str, dict[str, Listed]]) -> Manifest:
    path = next(filter(exists, manifest_paths(folder)), None)
    try:
        entries = objects(mapping(read_json(path)).get("samples"), "samples") if path else []
    except (InputError, ValueError):
        return Manifest({}, [f"{MANIFEST} cannot be read, so missing samples would go unnoticed."])
    samples = {(str(text(e.get("scene"))), str(text(e.get("sample")))): _promise(e) for e in entries}
    ours = set(map(dataset_of, scenes))  # One level up, a manifest may serve several datasets.
    is_own = path is not None and path.parent == folder
    absent = sorted(
        f"{scene}/{sample}"
        for scene, sample in samples
        if sample not in scenes.get(scene, ()) and (is_own or dataset_of(scene) in ours)
    )
    if not absent:
        return Manifest(samples, [])
    named = ", ".join(absent[:_NAMED_IN_MESSAGE]) + (", …" if len(absent) > _NAMED_IN_MESSAGE else "")
    message = (
        f"{len(absent)} of the samples in {MANIFEST} are absent, so results cover part of the benchmark: "
        f"{named}. If you did not remove them, download it again."
    )
    return Manifest(samples, [message])


def _promise(entry: Json) -> Promise:
    files = mapping(entry.get("files"))
    stated = {f"{name}.json": value for name, value in files.items()}
    stated |= {f"qa/{name}": value for name, value in mapping(files.get("qa")).items()}
    promised = [name for name in SAMPLE_FILES if str(stated.get(name)).lower() == "true"]
    return Promise(promised, text(entry.get("source_suffix")))
