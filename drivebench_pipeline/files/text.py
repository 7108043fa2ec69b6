"""A file's bytes as text, whichever Unicode encoding and line ends its editor chose."""

import codecs
import errno
import io
import os
import stat
from pathlib import Path

from drivebench_pipeline.errors import InputError

MAX_TEXT_BYTES = 512 * 2**20
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_DOS_END_OF_FILE = "\x1a"


def open_plain(path: Path) -> io.BufferedReader:
    """For reading. A pipe or a device might never end, so it is an `OSError`, as a folder is."""
    file = open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(errno.EINVAL, "Is not a plain file", str(path))
    return file


def encoding_of(head: bytes) -> str:
    """The Unicode encoding that a file's first bytes announce."""
    for mark, encoding in _BYTE_ORDER_MARKS:
        if head.startswith(mark):
            return encoding
    if b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8"


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, without byte-order mark and with `\\n` line ends."""
    try:
        with open_plain(path) as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                problem = f"is larger than the limit of {max_bytes / 2**20:g} MiB"
                raise InputError(path, problem, "Check that it is the right file.")
            data = file.read()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path.") from None
    try:
        text = data.decode(encoding_of(data[:4]))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}", "is not Unicode text", "Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").removesuffix(_DOS_END_OF_FILE)


def read_head(path: Path, n_bytes: int) -> str:
    """The start of a file that may be anything, to tell what it is. Raises `OSError`."""
    with open_plain(path) as file:
        head = file.read(n_bytes)
    return head.decode(encoding_of(head), errors="ignore").lstrip("\ufeff")
