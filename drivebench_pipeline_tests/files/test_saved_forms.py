"""Every reader gives the same rows, however its files were saved, copied or packed."""

import csv
import io
import json
import re
import unicodedata

import pytest
import yaml

from drivebench_pipeline_tests.support.readers import READERS, text_files

APPLE_DOUBLE = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        \x00\x02\xff\xfe"
WORDS = {"kind", "protocol", "order", "cameras", "times", "category", "verdict", "answer_format", "status"}
"""Keys whose values come from a fixed vocabulary."""
KEYS = r"\b(?:sources|kind|verdict|priority|input|size_px):|min_speed_infractions|RouteScenario_._rep0\""
IDS = ("routes", "2021", "driver_", "zoë")
KEPT_NAMES = r"^drivebench\.yaml|^front_camera|^qa\.jsonl|^log_map_archive|\.feather$"
"""The project's own, those that rows quote, and Argoverse 2's."""


def rewrite(root, change, suffixes=None, encoding="utf-8"):
    for path in text_files(root):
        if suffixes is None or path.suffix in suffixes:
            path.write_bytes(change(path.read_text(encoding="utf-8")).encode(encoding))


def rewrite_values(root, change, cell=None, delimiter=","):
    def walk(value, key=None):
        if isinstance(value, dict):
            return {name: walk(inner, name) for name, inner in value.items()}
        return [walk(inner, key) for inner in value] if isinstance(value, list) else change(key, value)

    def table(text):
        written = io.StringIO()
        csv.writer(written, delimiter=delimiter).writerows(
            map(cell, r) for r in csv.reader(io.StringIO(text))
        )
        return written.getvalue()

    def line(text):
        return json.dumps(walk(json.loads(text))) + "\n"

    rewrite(root, lambda text: yaml.safe_dump(walk(yaml.safe_load(text)), sort_keys=False), [".yaml"])
    rewrite(root, line, [".json"])
    rewrite(root, lambda text: "".join(map(line, text.splitlines())), [".jsonl"])
    rewrite(root, table, [".csv"])


def rename(root, change):
    for path in sorted(root.rglob("*"), reverse=True):
        path.rename(path.with_name(change(path)))


def on_windows(root):
    """With a byte-order mark and CRLF, and blank lines wherever they mean nothing."""
    rewrite(root, lambda text: "\n" + text.replace("\n", "\n\n") + " \n", [".json", ".jsonl", ".csv"])
    rewrite(root, lambda text: text.replace("\n", "\r\n"), encoding="utf-8-sig")


def by_powershell(root):
    rewrite(root, lambda text: text.replace("\n", "\r\n"), encoding="utf-16")


def on_a_mac(root):
    """With decomposed accents in names, and the Finder's files in every folder."""
    rename(root, lambda path: unicodedata.normalize("NFD", path.name))
    for path in list(root.rglob("*")):
        path.with_name(f"._{path.name}").write_bytes(APPLE_DOUBLE)
        path.with_name(".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        (path.parent / "__MACOSX").mkdir(exist_ok=True)
        (path.parent / "__MACOSX" / f"._{path.name}").write_bytes(APPLE_DOUBLE)


def through_a_spreadsheet(root):
    """Numbers as text, and in tables semicolons and decimal commas."""

    def with_comma(cell):
        return cell.replace(".", ",") if re.fullmatch(r"[\d.]+", cell) else cell

    rewrite_values(root, lambda _, v: str(v) if type(v) in (int, float) else v, with_comma, ";")


def in_other_letter_case(root):
    """Of vocabularies, of tables' headers, and of the names of files that do not hold an id."""

    def recased(key, value):
        is_word = key in WORDS and isinstance(value, str) and "." not in value and value != "sight"
        return re.sub(r"^\w+", lambda word: word[0].swapcase(), value) if is_word else value

    def file_name(path):
        if path.is_dir() or re.search(KEPT_NAMES, path.name):
            return path.name
        return path.stem + path.suffix.upper() if path.name.startswith(IDS) else path.name.upper()

    rewrite_values(root, recased, str)
    rewrite(root, lambda text: re.sub(r"\A.*", lambda header: header[0].upper(), text), [".csv"])
    rewrite(root, lambda text: re.sub(KEYS, lambda key: key[0].title(), text), [".yaml", ".json"])
    rename(root, file_name)


@pytest.fixture(scope="module", params=READERS)
def reader(request):
    return READERS[request.param]


@pytest.fixture(scope="module")
def clean(reader, tmp_path_factory):
    root = tmp_path_factory.mktemp("clean")
    reader.write(root)
    rows = reader.read(root)
    assert rows
    assert "'error'" not in repr(rows)
    return rows


@pytest.mark.parametrize(
    "save", [on_windows, by_powershell, on_a_mac, through_a_spreadsheet, in_other_letter_case]
)
def test_the_rows_are_those_of_the_clean_files(reader, clean, save, tmp_path):
    root = tmp_path / "Zoë’s [étude] 100%"
    reader.write(root)
    save(root)
    assert reader.read(root) == clean
