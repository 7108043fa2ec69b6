"""Whatever is done to a file, its reader gives rows, a problem or an `InputError`.

For a longer run, set `DRIVEBENCH_FUZZ_EXAMPLES=2000`.
"""

import contextlib
import json
import os
import shutil
from functools import reduce
from operator import getitem

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline_tests.support.readers import BINARY_READERS, READERS

FUZZED = READERS | BINARY_READERS
N_EXAMPLES = int(os.environ.get("DRIVEBENCH_FUZZ_EXAMPLES", "15"))
VALUES = [
    None, True, 0, -1, 2.5, 10**30, 10**400, 1e308, float("nan"), float("inf"), "", " ", "x", "12", "²",
    "1e999", "\0", "\ud800", "../..", "~nobody/x", "a/b", "[", '{"a": 1}', "x" * 300, "9" * 5000,
    [], [[]], [None], ["x"], [1, 2], [{}], {}, {"x": None}, {"0": []}, {"kind": []},
]  # fmt: skip
SPLICES = [
    b"", b"\n", b"\r", b"\0", b"\xff", b'"', b"'", b",", b";", b": ", b"- ", b"? ", b"[", b"{", b"}", b"<",
    b"&a ", b"*a", b"<<: ", b"!!bool ", b"!!int ", b"!!timestamp ", b"!!set ", b"!!binary ", b"2024-13-45",
    b"1e999", b"-", b"\\ud800", b"\xef\xbb\xbf", b"\xc2\xb2", b"9" * 5000, b"\xff\xff\xff\x7f",
]  # fmt: skip


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


def with_other_value(suffix, text, chance):
    """One value replaced, removed, or put under another key."""
    load, dump = (yaml.safe_load, yaml.safe_dump) if suffix == ".yaml" else (json.loads, json.dumps)
    documents = [load(part) for part in (text.splitlines() if suffix == ".jsonl" else [text])]
    *path, key = chance.choice(list(places(documents))[1:])
    holder, other, action = reduce(getitem, path, documents), chance.choice(VALUES), chance.randrange(6)
    if action > 1:
        holder[key] = other
    elif action and isinstance(holder, dict):
        holder[str(other)] = holder.pop(key)
    else:
        del holder[key]
    return "\n".join(map(dump, documents)).encode()


def spliced(data, chance):
    start = chance.randrange(len(data) + 1)
    splice = chance.choice(SPLICES)
    return data[:start] + splice + data[start + chance.choice([0, 1, len(splice), 20, len(data)]) :]


@pytest.mark.parametrize("name", FUZZED)
def test_no_other_exception_comes_out(name, tmp_path):
    reader = FUZZED[name]
    reader.write(tmp_path)
    files = list({path.name: path for path in sorted(tmp_path.rglob("*")) if path.is_file()}.values())

    @settings(max_examples=N_EXAMPLES)
    @given(st.randoms(use_true_random=True))
    def read_damaged(chance):
        path = chance.choice(files)
        clean = path.read_bytes()
        if path.suffix in {".yaml", ".json", ".jsonl"} and chance.random() < 0.7:
            path.write_bytes(with_other_value(path.suffix, clean.decode(), chance))
        else:
            path.write_bytes(spliced(clean, chance))
        try:
            with contextlib.suppress(InputError):
                reader.read(tmp_path)
        finally:
            path.write_bytes(clean)
            shutil.rmtree(tmp_path / ".drivebench", ignore_errors=True)

    read_damaged()
