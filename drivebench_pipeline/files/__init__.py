"""Users' files, read the same however they were saved, within stated limits. Every reader starts here."""

from drivebench_pipeline.files.folders import (
    as_on_disk,
    entries,
    exists,
    folded,
    is_clutter,
    listing,
    stamp,
    walk,
)
from drivebench_pipeline.files.tables import csv_text
from drivebench_pipeline.files.text import (
    MAX_NESTING,
    BadLine,
    decoded,
    json_lines,
    objects_in,
    open_plain,
    parse_json,
    read_head,
    read_json,
    read_text,
    read_verbatim,
)

__all__ = [
    "MAX_NESTING",
    "BadLine",
    "as_on_disk",
    "csv_text",
    "decoded",
    "entries",
    "exists",
    "folded",
    "is_clutter",
    "json_lines",
    "listing",
    "objects_in",
    "open_plain",
    "parse_json",
    "read_head",
    "read_json",
    "read_text",
    "read_verbatim",
    "stamp",
    "walk",
]
