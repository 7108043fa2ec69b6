"""The training manifest: a table with an image, a prompt and a target."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivebench_pipeline.adaptation.regimes import REGIMES, regime_of
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import BadLine, as_on_disk, exists, open_plain, stamp
from drivebench_pipeline.files.spreadsheets import their_names
from drivebench_pipeline.files.tables import table_rows
from drivebench_pipeline.sources.caching import file_digest, kept

_KEYS = dict.fromkeys(("image", "prompt", "target", "regime", "system", "log"), ())
_REGIME_NUMBERS = {str(key): number for number, name in enumerate(REGIMES) for key in (number, name)}


@dataclass(frozen=True)
class Example:
    where: str
    image: Path
    prompt: str
    target: str
    regime: int | None
    system: str | None
    log: str | None


@dataclass(frozen=True)
class Summary:
    fingerprint: str
    n_examples: int
    logs: list[str]
    manifest_stamp: object


def read_examples(path: Path, *, need_regimes: bool) -> list[Example]:
    """A bad line stops it: training on fewer examples than were meant would go unnoticed."""
    if not exists(path):
        raise InputError(path, "does not exist", "`drivebench export --format training` writes a manifest.")
    rows = table_rows(path, _KEYS, ("image", "prompt", "target"))
    examples = [_example(path, f"{path}, {place}", row, need_regimes) for place, row in rows]
    if not examples:
        raise InputError(path, "holds no example", "Write one JSON object a line.")
    return examples


def _example(path: Path, where: str, line: dict[str, Any] | BadLine, need_regime: bool) -> Example:
    if isinstance(line, BadLine):
        raise InputError(where, line.fault, line.remedy)
    fields = {ours: line[theirs] for ours, theirs in their_names(line, _KEYS).items()}
    image, prompt, target = (_text(where, fields, key) for key in ("image", "prompt", "target"))
    system, log = (_text(where, fields, key) if fields.get(key) else None for key in ("system", "log"))
    if fields.get("regime") in (None, ""):
        if (regime := regime_of(target)) is None and need_regime:
            remedy = "Add `regime`, or `Longitudinal:` and `Lateral:` lines to `target`."
            raise InputError(where, "has no regime", remedy)
    elif (regime := _REGIME_NUMBERS.get(str(fields["regime"]).strip().lower().removesuffix(".0"))) is None:
        raise InputError(where, "has an unknown regime", f"Use 0, 1 or 2, or {', '.join(REGIMES)}.")
    image_path = path.parent / image
    if "\\" in image and not os.path.lexists(image_path):
        image_path = path.parent / image.replace("\\", "/")
    return Example(where, as_on_disk(image_path), prompt, target.strip(), regime, system, log)


def _text(where: str, fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise InputError(where, f"has no text under `{key}`", "Give it one.")
    return value


def summarise(path: Path, cache_dir: Path, *, need_regimes: bool) -> Summary:
    """Checks every line and image, so that training does not fail hours in. Unchanged files are not read."""

    def listed() -> list[str]:
        return sorted({str(example.image) for example in read_examples(path, need_regimes=need_regimes)})

    def summary() -> list[Any]:
        examples = read_examples(path, need_regimes=need_regimes)
        digests = {image: _digest(one) for image, one in {e.image: e for e in reversed(examples)}.items()}
        content = [(digests[e.image], e.prompt, e.target, e.regime, e.system) for e in examples]
        return [fingerprint(content), len(examples), sorted({e.log for e in examples if e.log})]

    images = kept(cache_dir, ("training images", str(path)), (stamp(path), need_regimes), listed)
    stamps = [stamp(file) for file in (path, *map(Path, images))]
    content, n_examples, logs = kept(cache_dir, ("training examples", str(path)), stamps, summary)
    return Summary(content, n_examples, logs, stamps[0])


def _digest(example: Example) -> str:
    from PIL import Image

    try:
        with open_plain(example.image) as file, Image.open(file) as image:
            image.draft("L", (1, 1))
            image.load()
    except Exception:  # Pillow's decoders raise many kinds.
        fault = "is not a whole image" if example.image.is_file() else "does not exist"
        remedy = "Give a path that is absolute, or starts at the manifest's folder."
        raise InputError(example.where, f"{example.image} {fault}", remedy) from None
    return file_digest(example.image)
