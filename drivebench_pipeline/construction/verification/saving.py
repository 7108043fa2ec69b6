"""Write a review on someone's say-so. No run calls this."""

from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import yaml
from filelock import FileLock

from drivebench_pipeline.config.documents import MAX_YAML_BYTES
from drivebench_pipeline.construction.verification.review_files import FOLDER, HISTORY, digest
from drivebench_pipeline.domain.reviews import Review
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.durable import write_whole
from drivebench_pipeline.storage.store import ConflictError

_OTHER_LINE_BREAKS = "\x85\u2028\u2029"
"""YAML would fold these unless they are escaped."""


def review_text(review: Review) -> str:
    fields = {"format": review.format, **review.model_dump(mode="json", exclude_defaults=True)}
    is_plain = not set(review.model_dump_json()) & set(_OTHER_LINE_BREAKS)
    return yaml.safe_dump(fields, sort_keys=False, allow_unicode=is_plain, width=110)


def save_review(root: Path, path: str, review: Review | None, replaces: str) -> None:
    """Write the review, or for None remove it. The file that is replaced moves to `_history`.

    `replaces` is the digest of the file as its writer last saw it; else `ConflictError`.
    """
    file, now = root / path, datetime.now(UTC).replace(microsecond=0)
    data = review_text(review.model_copy(update={"saved_at": now})).encode() if review else b""
    if len(data) > MAX_YAML_BYTES:
        raise InputError(path, "would be larger than the limit of 1 MiB", "Shorten its texts.")
    with FileLock(root / ".drivebench" / f"{FOLDER}.lock"):
        if digest(file) != replaces:
            raise ConflictError(path)
        if replaces:
            history = file.parent / HISTORY
            names = (history / f"{file.stem}.{number}{file.suffix}" for number in count(1))
            write_whole(next(name for name in names if not name.exists()), file.read_bytes())
        if review:
            write_whole(file, data)
        else:
            file.unlink(missing_ok=True)
