"""Whether a stored file still holds what its name says, found without reading it on every run."""

import contextlib
import hashlib

import orjson

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.storage.store import Store

_MEMORY = "sound-files.json"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def matches(key: str, data: bytes | None) -> bool:
    return data is not None and digest(data) in key


class Soundness:
    """A file is read once for each version. A remote one is trusted until it changes or a reader objects."""

    def __init__(self, store: Store, memory: Store | None) -> None:
        self._store, self._memory = store, memory
        self._listed: dict[str, dict[str, str]] = {}
        self._sound: set[str] = set()
        self._saved: bytes | None = None
        self._versions: dict[str, str] | None = None

    @property
    def _checked(self) -> dict[str, str]:
        """The version of each key that was found sound; an empty one if it was found damaged."""
        if self._versions is None:
            self._versions = {}
            with contextlib.suppress(ValueError, TypeError, OSError):
                self._saved = self._memory.get(_MEMORY) if self._memory else None
                self._versions = dict(orjson.loads(self._saved or b"{}"))
        return self._versions

    def look_again(self) -> None:
        self._listed.clear()
        self._sound.clear()

    def is_sound(self, key: str) -> bool:
        if key in self._sound:
            return True
        version = self._listing(key).get(key)
        trusted = self._checked.get(key, version if self._store.is_remote else None)
        if not (version and version == trusted) and not matches(key, self._store.get(key)):
            return False
        if version:
            self._checked[key] = version
        self._sound.add(key)
        return True

    def _listing(self, key: str) -> dict[str, str]:
        """That of its table, or of the ledgers."""
        folder = key.rpartition("/")[0] if key.startswith("_") else key.partition("/")[0]
        if folder not in self._listed:
            self._listed[folder] = self._store.list(folder)
        return self._listed[folder]

    def doubt(self, key: str) -> None:
        self._sound.discard(key)
        self._checked[key] = ""
        self.remember()

    def keep_only(self, keys: set[str]) -> None:
        self._versions = {key: version for key, version in self._checked.items() if key in keys}

    def remember(self) -> None:
        if self._memory and self._versions and (data := orjson.dumps(self._versions)) != self._saved:
            with contextlib.suppress(InputError):
                self._memory.put(_MEMORY, data)
                self._saved = data
