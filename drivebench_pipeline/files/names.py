"""Turn any text into a name for a file, a partition or a source.

These names are stored in users' projects, so no rule here may change.
"""

import re
from urllib.parse import quote

_LONGEST_ENTRY_NAME = 56
_LONGEST_RUN_WORD = 60
_UNSAFE_IN_FILE_NAME = re.compile(r'^\.|[. ]$|[<>:"/\\|?*%\x00-\x1f]')
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_.-]+")


def escape_partition_value(name: str) -> str:
    """Percent-encode a name for a Hive path or a Dagster partition key."""
    return quote(name, safe="")


def escape_file_name(name: str) -> str:
    """Percent-encode an id as one path component on any system. A leading dot would climb, or hide it."""
    return _UNSAFE_IN_FILE_NAME.sub(lambda found: f"%{ord(found[0]):02X}", name) or "%"


def as_entry_name(text: str) -> str:
    """Make a name for `drivebench.yaml` from a text's end, where long names differ. It may be empty."""
    return _NOT_PLAIN.sub("_", text)[-_LONGEST_ENTRY_NAME:].strip("_.-")


def as_source_suffix(subfolder: str) -> str:
    """Make a subfolder's part of a source's name, usable as a folder, a partition key and a `--source`."""
    return re.sub(r"(?:[^\w.-]|\.\.)+", "_", subfolder)


def as_run_word(text: str) -> str:
    """Make one word of the name of a simulated run's folder."""
    return _NOT_PLAIN.sub("-", text)[:_LONGEST_RUN_WORD]
