"""The version of our adapter files, which can be read without PyTorch."""

import contextlib
from pathlib import Path

import orjson

from drivebench_pipeline.storage.versions import refuse_newer

FORMAT_VERSION = 1
METADATA_KEY = "drivebench_adapter"
_MAX_HEADER_BYTES = 2**24


def check_adapter_format(path: Path) -> None:
    """Whatever else is wrong with the file is reported when it is loaded."""
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError), path.open("rb") as file:
        header = orjson.loads(file.read(min(int.from_bytes(file.read(8), "little"), _MAX_HEADER_BYTES)))
        description = orjson.loads(header["__metadata__"][METADATA_KEY])
        refuse_newer(path, "the adapter", description["format_version"], FORMAT_VERSION)
