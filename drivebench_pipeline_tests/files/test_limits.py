"""Input beyond a limit is refused early, with the file's name and a remedy."""

import io
import json
import os
import pickle
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from drivebench_pipeline.adaptation.examples import summarise
from drivebench_pipeline.benchmarks.causal.rows import read_rows
from drivebench_pipeline.benchmarks.colt.source import listed_ids
from drivebench_pipeline.closed_loop.routes.suites import read_suite
from drivebench_pipeline.config.documents import parse_document
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import BadLine, json_lines, listing, objects_in, read_json, walk
from drivebench_pipeline.files.tables import read_table
from drivebench_pipeline.models.local.protocol import Process, ProcessError
from drivebench_pipeline.sources import hub
from drivebench_pipeline.sources.openscene.pickles import PickleError, load_pickle
from drivebench_pipeline.storage.cache import file_digest
from drivebench_pipeline_tests.support.readers import READERS, put

MIB = 2**20
LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
CHAIN = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(100))


def sparse(n_bytes):
    def write(path):
        with path.open("ab") as file:
            file.truncate(n_bytes + 1)

    return write


def text(content):
    return lambda path: path.write_text(content)


def table(path):
    return list(read_table(path, {"id": ()}, ["id"]))


def unpacked(path):
    hub.unpack(path, path.with_name("unpacked"))


def zip_bomb(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("small", "x")
        archive.getinfo("small").file_size = 21 * 2**30


def tar_bomb(path):
    entry = tarfile.TarInfo("large")
    entry.size = 21 * 2**30
    path.write_bytes(entry.tobuf() + bytes(1024))


def empty_rows(path):
    pq.write_table(pa.table({"question": pa.nulls(5_000_001)}), path)


@pytest.mark.parametrize(
    ("name", "write", "read", "message"),
    [
        ("a.json", sparse(512 * MIB), read_json, "larger than the limit of 512 MiB"),
        ("a.json", text("[" * 101 + "]" * 101), read_json, "nested more than 100"),
        ("a.json", text("[" * MIB), read_json, "nested more than 100"),
        ("a.json", text("9" * MIB), read_json, "number that is too long"),
        ("a.json", os.mkfifo, read_json, "not a plain file"),
        ("a.pkl", os.mkfifo, file_digest, "not a plain file"),
        ("a.yaml", sparse(MIB), parse_document, "larger than the limit of 1 MiB"),
        ("a.yaml", text("a:\n " + "- " * 200), parse_document, "line 2: is nested more than 100"),
        ("a.yaml", text(CHAIN), parse_document, "nested more than 100"),
        ("a.yaml", text(LAUGHS), parse_document, "over 100,000 values"),
        (
            "a.yaml",
            text(f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 900}]"),
            parse_document,
            "16,777,216 characters",
        ),
        ("a.xml", sparse(64 * MIB), read_suite, "larger than the limit of 64 MiB"),
        ("a.xml", text("<a>" * 101 + "</a>" * 101), read_suite, "nested more than 100"),
        ("a.xml", text('<!DOCTYPE r [<!ENTITY a "b">]><routes/>'), read_suite, "declares XML entities"),
        ("a.csv", sparse(16 * MIB), table, "larger than the limit of 16 MiB"),
        ("a.csv", text("Title\n" * 21 + "id\n7"), table, "has no column for id"),
        ("a.parquet", empty_rows, lambda path: read_rows([path]), "more than 5,000,000 rows"),
        ("a.zip", zip_bomb, unpacked, "more than 20 GiB"),
        ("a.tar", tar_bomb, unpacked, "more than 20 GiB"),
        ("manifest.json", text(f"[{'1,' * 10**6}1]"), lambda path: listed_ids(path.parent), "over 1,000,000"),
        ("manifest.json", text(f'["{"x" * 256}"]'), lambda path: listed_ids(path.parent), "item 1: is not"),
    ],
)
def test_beyond_a_limit(name, write, read, message, tmp_path):
    write(tmp_path / name)
    with pytest.raises(InputError, match=message) as refusal:
        read(tmp_path / name)
    assert refusal.value.where.startswith(str(tmp_path / name))


def test_at_the_limit_of_nesting(tmp_path):
    deepest = "[" * 100 + "]" * 100
    (tmp_path / "a").write_text(deepest)
    assert read_json(tmp_path / "a") == parse_document(tmp_path / "a").data == json.loads(deepest)


def test_a_line_or_a_reply_that_is_too_deep_costs_only_itself():
    lines = '{"a": ' + "[" * 100 + "]" * 100 + '}\n{"b": 1}'
    assert list(json_lines(lines)) == [(1, BadLine("is nested more than 100 levels deep")), (2, {"b": 1})]
    assert list(objects_in(lines, 2)) == [{"b": 1}]


def printed_by_a_plug_in(expression, folder):
    code = f"import sys; sys.stdout.buffer.write({expression})"
    process = Process([sys.executable, "-S", "-c", code], folder, io.BytesIO())
    try:
        return process.exchange(b"", lambda message: "text" in message, 300)
    finally:
        process.stop(ask_first=False)


def test_a_plug_in_s_line_may_come_from_windows_but_must_end(tmp_path):
    line = '\ufeff\r\n{"text": "café"}\r\n'.encode()
    assert printed_by_a_plug_in(repr(line), tmp_path) == {"text": "café"}
    with pytest.raises(ProcessError, match="a line of over 16 MiB"):
        printed_by_a_plug_in("b'x' * 17 * 2**20", tmp_path)


def test_yaml_keeps_what_only_looks_like_a_number():
    written = f'[0103, 1:30, 103, 0.5, "\\ud83d\\ude97", {"1:" * 10_000}1]'
    assert parse_document(Path("a.yaml"), written).data[:5] == ["0103", "1:30", 103, 0.5, "🚗"]


def test_pickles(tmp_path):
    sparse(2 * 2**30)(tmp_path / "large.pkl")
    with pytest.raises(PickleError, match="limit of 2 GiB"):
        load_pickle(tmp_path / "large.pkl")
    (tmp_path / "code.pkl").write_bytes(pickle.dumps(print))
    with pytest.raises(PickleError, match="print"):
        load_pickle(tmp_path / "code.pkl")


def test_argoverse_tables(tmp_path):
    READERS["argoverse2"].write(tmp_path)
    sparse(256 * MIB)(next(tmp_path.rglob("annotations.feather")))
    (problem,) = READERS["argoverse2"].read(tmp_path)
    assert problem.severity == "error"
    assert "annotations.feather" in problem.message
    assert "limit of 256 MiB" in problem.message


def test_an_image_of_too_many_pixels_is_never_decoded(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 14_000, 14_000, 1, 0, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(bytes(14_000 * 1751), 1)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, pixels, b"IEND"))))
    put(tmp_path / "a.jsonl", [{"image": "a.png", "prompt": "What now?", "target": "Stop."}])
    with pytest.raises(InputError, match=r"line 1.*a\.png"):
        summarise(tmp_path / "a.jsonl", tmp_path / "cache", need_regimes=False)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_damaged_tar_never_passes_for_a_shorter_one(mode, tmp_path):
    with tarfile.open(tmp_path / "a.tar", mode) as archive:
        for name in "ab":
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    data = bytearray((tmp_path / "a.tar").read_bytes())
    data[tarfile.BLOCKSIZE if mode == "w" else -8] ^= 1  # The second header, or gzip's checksum.
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(InputError, match="cannot be unpacked"):
        unpacked(tmp_path / "a.tar")


def test_a_walk_ends_at_its_depth_and_at_links_that_lead_back(tmp_path):
    for folder in ("a", "a/b", "a/b/c"):
        put(tmp_path / folder / "file.txt", "")
    (tmp_path / "a" / "back").symlink_to(tmp_path)
    assert list(walk(tmp_path, 2)) == [tmp_path / "a" / "file.txt", tmp_path / "a" / "b" / "file.txt"]


def test_a_name_that_is_not_unicode_is_refused(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.json")).touch()
    with pytest.raises(InputError, match=r"not UTF-8\. Rename it"):
        listing(tmp_path)
