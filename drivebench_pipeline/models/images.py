"""Images as they are sent: checked against their hash, scaled if asked, and encoded once."""

import hashlib
import io
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pybase64 import b64encode  # Many times as fast as the standard one, which also holds up other threads.

from drivebench_pipeline.models.requests import Picture, RequestError

_CACHE_BYTES = 256 * 2**20
_MAX_FILE_BYTES = 100 * 2**20
_JPEG_QUALITY = 95
_JPEG_END = b"\xff\xd9"
_FORMATS_SENT_AS_THEY_ARE = {"JPEG", "PNG", "WEBP"}


@dataclass(frozen=True)
class Encoded:
    """An image that is ready to be sent."""

    format: str
    """`jpeg`, `png` or `webp`."""
    size_px: tuple[int, int]
    n_bytes: int
    base64: bytes


def size_of(picture: Picture) -> tuple[int, int]:
    """The size at which a picture is sent. Zero if it cannot be sent."""
    return picture.size_px or (picture.found_whole[1] if picture.found_whole else _size_in_header(picture))


@lru_cache(maxsize=4096)
def _size_in_header(picture: Picture) -> tuple[int, int]:
    from PIL import Image

    try:
        with Image.open(picture.path) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return 0, 0


def encode(picture: Picture) -> Encoded:
    """Check, scale and encode a picture. Raises `RequestError` if it is not a whole image."""
    from PIL import Image

    data = picture_bytes(picture)
    if not picture.draw and picture.found_whole == ("JPEG", size_of(picture)):
        return Encoded("jpeg", size_of(picture), len(data), b64encode(data))
    try:
        with Image.open(io.BytesIO(data)) as image:
            form, size_px = image.format or "", picture.size_px or image.size
            if size_px != image.size or form not in _FORMATS_SENT_AS_THEY_ARE:
                form, buffer = "JPEG" if form == "JPEG" else "PNG", io.BytesIO()
                scaled = image.convert("RGB").resize(size_px, Image.Resampling.BICUBIC)
                scaled.save(buffer, form, quality=_JPEG_QUALITY)
                data = buffer.getvalue()
            elif form == "PNG":
                image.verify()
            elif not data.endswith(_JPEG_END):  # Decoding is slow, so a JPEG that ends properly is spared it.
                image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        raise broken_image(picture) from None
    return Encoded(form.lower(), size_px, len(data), b64encode(data))


def broken_image(picture: Picture) -> RequestError:
    """Make the error for a file that does not decode."""
    return RequestError(f"{picture.path} is not a whole image. Copy it again.", transient=False)


def picture_bytes(picture: Picture) -> bytes:
    """Draw a picture, or read its file and check that against its hash."""
    if picture.draw:
        return picture.draw()
    try:
        if picture.path.stat().st_size > _MAX_FILE_BYTES:
            raise RequestError(f"{picture.path} is over {_MAX_FILE_BYTES // 2**20} MiB.", transient=False)
        data = picture.path.read_bytes()
    except OSError as error:
        raise RequestError(f"{picture.path} cannot be read ({error.strerror}).", transient=False) from None
    if hashlib.sha256(data).hexdigest() != picture.sha256:
        raise RequestError(f"{picture.path} has changed since it was hashed. Run again.", transient=False)
    return data


class PictureCache:
    """The images used last, up to a fixed number of bytes. Safe across threads."""

    def __init__(self) -> None:
        self._encoded: OrderedDict[tuple[str, tuple[int, int] | None], Encoded] = OrderedDict()
        self._n_bytes = 0
        self._lock = threading.Lock()

    def ready(self, pictures: Sequence[Picture]) -> list[Encoded] | None:
        """These images, if all are at hand. Never waits."""
        found = [self._encoded.get((picture.sha256, picture.size_px)) for picture in pictures]
        return [image for image in found if image] if all(found) else None

    def load(self, pictures: Sequence[Picture]) -> list[Encoded]:
        """Return these images, and encode those that are not at hand."""
        return [self._load(picture) for picture in pictures]

    def _load(self, picture: Picture) -> Encoded:
        key = picture.sha256, picture.size_px
        image = self._encoded.get(key) or encode(picture)
        with self._lock:
            if key not in self._encoded:
                self._encoded[key] = image
                self._n_bytes += len(image.base64)
            self._encoded.move_to_end(key)
            while self._n_bytes > _CACHE_BYTES and len(self._encoded) > 1:
                self._n_bytes -= len(self._encoded.popitem(last=False)[1].base64)
        return image
