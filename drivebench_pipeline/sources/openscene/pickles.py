"""Pickles as plain data. Loading one the usual way would run whatever code it names.

Not even NumPy's own rebuilding functions are handed out, since they trust their arguments. Each allowed name
stands for a few lines here, which also serves NumPy 1 and NumPy 2 alike.
"""

import pickle
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.files import open_plain

MAX_PICKLE_BYTES = 2 * 2**30
_MOST_GROWTH, _LEAST_ROOM_BYTES, _REFERENCE_BYTES = 32, 2**22, 8
_PLAIN_TYPE = re.compile(r"[biufUSO]\d{1,4}")


class PickleError(Exception):
    """Says what is wrong with the file, and the remedy."""


class _Type:
    def __init__(self, code: str, *_: object) -> None:
        if not _PLAIN_TYPE.fullmatch(code):
            raise PickleError(f"it holds an array of the type {code[:20]!r}, which no log has. Remove it.")
        self._code, self._byte_order = code, "="

    def __setstate__(self, state: list[Any]) -> None:
        self._byte_order = state[1] if state[1] in ("<", ">") else "="

    def values(self, data: Any) -> NDArray[Any]:
        if self._code.startswith("O"):
            return np.fromiter(data, dtype=object)
        kind = np.dtype(self._byte_order + self._code)
        return np.frombuffer(data, kind) if len(data) else np.zeros(0, kind)


class _Array:
    """A pickle makes an array first and fills it later. `np.asarray` gives the values."""

    def __init__(self, *_: object) -> None:
        self._values = np.zeros(0)

    def __setstate__(self, state: list[Any]) -> None:
        *_, shape, kind, by_column, data = state
        self._values = _from_buffer(data, kind, shape, "F" if by_column else "C")

    def __array__(self, dtype: Any = None) -> NDArray[Any]:
        return np.asarray(self._values, dtype)


class _List(list[Any]):
    """nuPlan's thin wrappers around lists."""


def _from_buffer(data: Any, kind: _Type, shape: Any, order: Any, axes: Any = None) -> NDArray[Any]:
    return (
        kind.values(data)
        .reshape(shape, order="F" if order == "F" else "C")
        .transpose(axes or range(len(shape)))
    )


def _scalar(kind: _Type, data: Any) -> Any:
    return kind.values(data).item() if data else ""


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": _Array,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": dict,
    "_codecs.encode": lambda text, _: text.encode("latin-1"),  # Bytes, in protocol 2.
    "__builtin__.bytes": lambda: b"",
} | {
    f"nuplan.database.common.data_types.{name}": _List
    for name in ("Translation", "Rotation", "CameraIntrinsic")
}


class _Unpickler(pickle._Unpickler):
    """Python's own, since the one in C cannot be given other opcodes, and sizes its memo as the file says."""

    dispatch: ClassVar[dict[int, Callable[[Any], None]]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, file: BinaryIO, n_bytes: int) -> None:
        super().__init__(file)
        self._room = _LEAST_ROOM_BYTES + _MOST_GROWTH * n_bytes

    def load(self) -> Any:
        return self._charged(super().load())

    def _charged(self, value: Any) -> Any:
        """A few bytes can refer to one value again and again, so each use counts in full."""
        waiting = [value]
        while waiting:
            item = waiting.pop()
            item = np.asarray(item) if isinstance(item, _Array) else item
            if isinstance(item, list | dict):
                waiting += [*item, *item.values()] if isinstance(item, dict) else item
                self._room -= _REFERENCE_BYTES * len(item)
            elif isinstance(item, np.ndarray):
                waiting += item.ravel().tolist() if item.dtype == object else []
                self._room -= item.nbytes
            elif isinstance(item, str | bytes | set):
                self._room -= len(item)
            if self._room < 0:
                raise PickleError(
                    f"it expands to over {_MOST_GROWTH} times its size, which no real log does. Remove it."
                )
        return value

    def _call(self) -> None:
        arguments = self._charged(self.stack.pop())
        self.stack[-1] = self.stack[-1](*arguments)

    def _fill(self) -> None:
        """The usual opcode sets any attribute of anything, the allowed functions included."""
        state = self._charged(self.stack.pop())
        if isinstance(self.stack[-1], _Array | _Type):
            self.stack[-1].__setstate__(state)

    def _short_list(self, length: int) -> None:
        self.stack[-length:] = [self.stack[-length:]]

    # Tuples become lists, which cannot be keys: hashing a deep tuple crashes Python.
    dispatch[pickle.TUPLE[0]] = dispatch[pickle.FROZENSET[0]] = dispatch[pickle.LIST[0]]
    dispatch[pickle.EMPTY_TUPLE[0]] = dispatch[pickle.EMPTY_LIST[0]]
    dispatch[pickle.TUPLE1[0]] = partial(_short_list, length=1)
    dispatch[pickle.TUPLE2[0]] = partial(_short_list, length=2)
    dispatch[pickle.TUPLE3[0]] = partial(_short_list, length=3)
    dispatch[pickle.BYTEARRAY8[0]] = dispatch[pickle.BINBYTES8[0]]  # It would fill whatever length is stated.
    dispatch[pickle.REDUCE[0]], dispatch[pickle.BUILD[0]] = _call, _fill
    del dispatch[pickle.INST[0]], dispatch[pickle.OBJ[0]]

    def find_class(self, module: str, name: str) -> Any:
        wanted = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        if wanted not in _ALLOWED:
            raise PickleError(
                f"it is refused, since it asks for {wanted[:100]!r} and only plain data and NumPy arrays are "
                "allowed. Nothing in it was run. Use the dataset's own file, or save it with lists, "
                "dictionaries and arrays alone."
            )
        return _ALLOWED[wanted]


def load_pickle(path: Path) -> Any:
    """The plain data and arrays in a pickle, without running any of its code. Raises `PickleError`."""
    if (n_bytes := path.stat().st_size) > MAX_PICKLE_BYTES:
        raise PickleError(
            f"it is larger than the limit of {MAX_PICKLE_BYTES >> 30} GiB. Save each log as a pickle of its "
            "own."
        )
    with open_plain(path) as file:
        try:
            return _Unpickler(file, n_bytes).load()
        except PickleError:
            raise
        except Exception:  # Damaged pickles raise nearly every kind.
            raise PickleError("it is not a pickle, or is cut short. Copy it again.") from None
