"""Writing that a kill or a full disk cannot leave half done, and reading that notices a changed byte."""

import contextlib
import errno
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from drivebench_pipeline.errors import InputError

FREE_SPACE_REMEDY = "Check the disk's free space and the folder's permissions, then try again."
_NO_ROOM = tuple(map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)))
_SEAL = b'{"checksum":"%08x",'
_SEAL_BYTES = len(_SEAL % 0)


def write_whole(path: Path, data: bytes) -> None:
    """Write a file atomically. A link stays a link, and a file keeps its permissions."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")  # Readers skip names that start with a dot.
    with drafted(path, draft, data):
        with contextlib.suppress(OSError):
            shutil.copymode(target, draft)
        draft.replace(target)


@contextlib.contextmanager
def drafted(path: Path, draft: Path, data: bytes) -> Iterator[None]:
    """Write and sync the data at `draft`, for the block to rename. A failure removes it and names `path`."""
    try:
        draft.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise InputError(path, f"cannot be written ({error.strerror})", FREE_SPACE_REMEDY) from None


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """Yield an error and those that led to it. Libraries wrap the system's errors in their own."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def lack_of_room(error: BaseException) -> str | None:
    """Return the system's words for a full disk, if one caused the error. DuckDB passes on no more."""
    texts = [str(cause) for cause in causes(error)]
    return next((words for words in _NO_ROOM if any(words in text for text in texts)), None)


def seal(fields: Mapping[str, object]) -> bytes:
    """Encode at least one field as a JSON object that starts with a checksum."""
    rest = orjson.dumps(fields)[1:]
    return _SEAL % zlib.crc32(rest) + rest


def unseal(data: bytes) -> dict[str, Any]:
    """Decode what `seal` wrote, or raise `ValueError`. Whoever mends it by hand leaves the checksum out."""
    fields = orjson.loads(data)
    if not isinstance(fields, dict):
        raise ValueError("not an object")
    if fields.pop("checksum", None) is not None:
        rest = data[_SEAL_BYTES:].rstrip()
        if not data.startswith(_SEAL % zlib.crc32(rest)):
            raise ValueError("wrong checksum")
    return fields
