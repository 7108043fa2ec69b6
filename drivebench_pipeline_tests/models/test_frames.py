import base64
import hashlib
import io
import random
from dataclasses import replace

import pytest
from PIL import Image

from drivebench_pipeline.models.frames import _image_digest, _without_last_scan
from drivebench_pipeline.models.images import Encoded, encode, size_of
from drivebench_pipeline.models.requests import Picture, RequestError
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.cache import FileDigests
from drivebench_pipeline_tests.support.projects import write_project


def decodes(data):
    try:
        Image.open(io.BytesIO(data)).load()
    except Exception:
        return False
    return True


def spoilt(data, chance):
    at = chance.randrange(len(data))
    junk = chance.choice([chance.randbytes(1), b"\xff" + chance.randbytes(1), bytes(50), b"\xff\xda\x00\x02"])
    return chance.choice([data[:at], data[:at] + junk + data[at + len(junk) :], data + junk])


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}])
def test_a_jpeg_is_refused_exactly_when_decoding_all_of_it_fails(tmp_path, options):
    chance, file, path = random.Random(0), io.BytesIO(), tmp_path / "frame.jpg"
    Image.frombytes("RGB", (64, 48), chance.randbytes(64 * 48 * 3)).save(file, "JPEG", **options)
    whole = file.getvalue()
    assert len(_without_last_scan(whole)) < len(whole)
    files = [whole, *(spoilt(whole, chance) for _ in range(400))]
    accepted = []
    for data in files:
        path.write_bytes(data)
        accepted.append(_image_digest(path).startswith(hashlib.sha256(data).hexdigest()))
    assert accepted == [decodes(data) for data in files]
    assert 100 < sum(accepted) < 300


def test_frames_with_one_header_are_decoded_once_and_never_opened_to_be_priced_or_sent(tmp_path, monkeypatch):
    chance, paths = random.Random(1), [tmp_path / f"{number}.jpg" for number in range(5)]
    for path in paths:
        Image.frombytes("RGB", (72, 40), chance.randbytes(72 * 40 * 3)).save(path)
    opened, open_image = [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file) or open_image(file))

    for path in paths:
        data, (sha256, *found) = path.read_bytes(), _image_digest(path).split()
        assert (sha256, found) == (hashlib.sha256(data).hexdigest(), ["JPEG", "72", "40"])
        frame = Picture(path, sha256, found_whole=("JPEG", (72, 40)))
        assert encode(frame) == Encoded("jpeg", size_of(frame), len(data), base64.b64encode(data))
    assert len(opened) == 1

    assert encode(replace(frame, size_px=(36, 20))).n_bytes < len(data)
    path.write_bytes(paths[0].read_bytes())
    with pytest.raises(RequestError, match="has changed"):
        encode(frame)


def test_a_read_error_is_not_remembered(tmp_path):
    verdicts, path = ["cannot be read", "abc"], tmp_path / "frame.jpg"
    path.write_bytes(b"")
    project = Project(write_project(tmp_path, sources={}))

    def digest():
        return FileDigests(project.cache_dir, ("frames",), lambda _: verdicts.pop(0), ["cannot be read"]).of(
            [path]
        )[path]

    assert [digest(), digest(), digest()] == ["cannot be read", "abc", "abc"]
