"""A checkpoint's safetensors, one tensor at a time and without PyTorch.

The library maps whole files and writes only from memory, so its memory would grow with the model.
"""

import hashlib
import json
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import open_plain, read_json, stamp
from drivebench_pipeline.storage.cache import kept

WEIGHTS_NAME = "model.safetensors"
INDEX_NAME = f"{WEIGHTS_NAME}.index.json"
FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}
_MAX_HEADER_BYTES = 100 * 2**20
_CHUNK_BYTES = 2**24
_COPY_AGAIN = "Copy or download it again."


@dataclass(frozen=True)
class StoredTensor:
    """A tensor's place in its file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    n_bytes: int
    path: Path
    offset: int

    def read(self) -> bytearray:
        """Read its bytes at once."""
        data = bytearray(self.n_bytes)
        with self.path.open("rb") as file:
            file.seek(self.offset)
            file.readinto(data)
        return data

    def chunks(self) -> Iterator[bytes]:
        """Read its bytes a few megabytes at a time."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            for start in range(0, self.n_bytes, _CHUNK_BYTES):
                yield file.read(min(_CHUNK_BYTES, self.n_bytes - start))


def shard_files(folder: Path) -> list[Path]:
    """The files that `from_pretrained` would read: a whole one comes before an index."""
    if (folder / WEIGHTS_NAME).exists() or not (folder / INDEX_NAME).exists():
        return [folder / WEIGHTS_NAME]
    index = read_json(folder / INDEX_NAME)
    names = index.get("weight_map") if isinstance(index, dict) else None
    if not (names and isinstance(names, dict) and all(Path(str(n)).name == n for n in names.values())):
        raise InputError(folder / INDEX_NAME, "does not map tensors to files beside it", _COPY_AGAIN)
    return [folder / name for name in sorted(set(names.values()))]


def tensors_of(folder: Path) -> dict[str, StoredTensor]:
    """List a checkpoint's tensors by name, without reading them."""
    tensors: dict[str, StoredTensor] = {}
    for path in shard_files(folder):
        if not path.is_file():
            remedy = "Copy it again; if the model is in another format, save it with `save_pretrained`."
            raise InputError(path, "does not exist", remedy)
        for tensor in read_header(path):
            if tensors.setdefault(tensor.name, tensor) is not tensor:
                raise InputError(path, f"repeats {tensor.name} of another shard", _COPY_AGAIN)
    return tensors


def read_header(path: Path) -> list[StoredTensor]:
    """List a file's tensors in the order of their bytes, which must fill it."""
    try:
        with open_plain(path) as file:
            (length,) = struct.unpack("<Q", file.read(8))
            if length > _MAX_HEADER_BYTES:
                raise ValueError
            header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        tensors, position = [], 8 + length
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            (start, end), dtype, shape = entry["data_offsets"], str(entry["dtype"]), tuple(entry["shape"])
            fits = dtype not in FLOAT_BYTES or end - start == math.prod(shape) * FLOAT_BYTES[dtype]
            are_counts = all(type(count) is int and count >= 0 for count in (start, end - start, *shape))
            if not (fits and are_counts and 8 + length + start == position):
                raise ValueError
            tensors.append(StoredTensor(name, dtype, shape, end - start, path, position))
            position += end - start
        if position != path.stat().st_size:
            raise ValueError
    except (struct.error, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(path, "is not a whole safetensors file", _COPY_AGAIN) from None
    return tensors


def header_bytes(tensors: Sequence[StoredTensor]) -> bytes:
    """The start of a file in which these tensors' bytes follow in order."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for tensor in tensors:
        offsets = [end, end := end + tensor.n_bytes]
        header[tensor.name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def weights_fingerprint(folder: Path, cache_dir: Path) -> str:
    """Hash the tensors' names, types, shapes and values, wherever they lie and however sharded."""

    def hashed() -> str:
        tensors = tensors_of(folder).values()
        return fingerprint({t.name: [t.dtype, t.shape, _digest(t.chunks())] for t in tensors})

    stamps = [(path.name, stamp(path)) for path in shard_files(folder)]
    return kept(cache_dir, ("weights", str(folder.resolve())), stamps, hashed)


def _digest(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
