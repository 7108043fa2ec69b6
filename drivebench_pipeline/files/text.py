"""A file's bytes as text, whichever encoding and line ends its editor chose."""

import errno
import io
import math
import os
import stat
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files.folders import as_on_disk

MAX_TEXT_BYTES = 512 * 2**20
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_NOT_ASCII = bytes([0, *range(128, 256)])
_SAMPLE_BYTES = 4096


def open_plain(path: Path) -> io.BufferedReader:
    """Open a plain file for reading. A pipe or a device might never end, so it is an `OSError`."""
    file = open(as_on_disk(path), "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Is not a plain file", str(path))
    return file


def read_bytes(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """Read a file within a size limit, or raise `InputError`."""
    try:
        with open_plain(path) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                problem = f"is larger than the limit of {max_bytes / 2**20:g} MiB"
                raise InputError(path, problem, "Check that it is the right file.")
            return file.read()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None


def decoded(data: bytes) -> CharsetMatch | None:
    """The bytes as UTF-8, UTF-16 or Windows-1252: of the valid readings, the one with the most ASCII.

    The library's own ranking suits prose. It takes some short UTF-8 tables and replies for Windows-1252.
    """
    readings = from_bytes(
        data, cp_isolation=_ENCODINGS, threshold=math.inf, steps=1, chunk_size=16, preemptive_behaviour=False
    )
    # Text in another script is valid Windows-1252 or UTF-16 too, but comes out with little ASCII.
    likely = (r for r in readings if r.bom or r.encoding == "utf_8" or _ascii_share(r) > 0.5)
    return max(likely, key=lambda r: (_ascii_share(r), r.encoding == "utf_8"), default=None)


def _ascii_share(reading: CharsetMatch) -> float:
    start = reading.raw[:_SAMPLE_BYTES].decode(reading.encoding, "ignore")
    return len(start.encode().translate(None, _NOT_ASCII)) / max(len(start), 1)


def read_verbatim(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, with the line ends that it has."""
    try:
        if (reading := decoded(read_bytes(path, max_bytes))) is not None:
            return str(reading)
    except UnicodeDecodeError:  # Of a large file, the library checks only the start.
        pass
    raise InputError(path, "is not text in UTF-8, UTF-16 or Windows-1252", "Save it as UTF-8.")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, without byte-order mark and with `\\n` line ends."""
    return read_verbatim(path, max_bytes).replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff")


def read_head(path: Path, n_bytes: int) -> str:
    """The ASCII characters at the start of a file that may be anything, to tell what it is. They are the
    same in every encoding. Raises `OSError`.
    """
    with open_plain(path) as file:
        return file.read(n_bytes).translate(None, _NOT_ASCII).decode()
