"""The real client against a loopback server that speaks the Hub's protocol."""

import hashlib
import io
import json
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources import hub as archives
from drivebench_pipeline.sources.hub import download
from drivebench_pipeline_tests.support.releases import SCENE, question
from drivebench_pipeline_tests.support.sources import open_sources, read_all

COMMITS = {"main": "a" * 40, "v1": "b" * 40}
QA_FILE, QA = f"{SCENE}/SAMPLED_0/qa/active_qa.json", json.dumps([question()]).encode()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = unquote(urlsplit(self.path).path), self.server.files
        self.server.requests.append(path)
        if "/lab/gated" in path:
            return self._reply(403, b"{}", {"X-Error-Code": "GatedRepo"})
        if "/datasets/lab/bench" not in path:
            return self._reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if "/tree/" in path:
            tree = [
                {"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files.items()
            ]
            return self._reply(200, json.dumps(tree).encode())
        if "/resolve/" in path:
            commit, _, name = path.partition("/resolve/")[2].partition("/")
            if name in self.server.failing:
                return self._reply(400, b"{}")
            headers = {"X-Repo-Commit": commit, "ETag": hashlib.sha1(files[name]).hexdigest()}
            return self._reply(200, files[name], headers)
        if commit := COMMITS.get(path.partition("/revision/")[2] or "main"):
            return self._reply(200, json.dumps({"id": "lab/bench", "sha": commit}).encode())
        return self._reply(404, b"{}", {"X-Error-Code": "RevisionNotFound"})

    do_HEAD = do_GET

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files, server.failing, server.requests = {f"causal_nuscenes/{QA_FILE}": QA}, set(), []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
        yield server
        server.shutdown()


def question_ids(tmp_path, folder):
    return [
        q.question_id
        for q in read_all(open_sources(tmp_path, "causaldrivebench", folder)["it_nuscenes"])[SCENE].questions
    ]


def test_each_commit_is_downloaded_once(hub, tmp_path):
    folder = download("hf://lab/bench", tmp_path)
    assert (folder, question_ids(tmp_path, folder)) == (tmp_path / "lab" / ("a" * 12) / "bench", ["CR1"])
    hub.requests.clear()
    assert download("hf://datasets/lab/bench@main", tmp_path) == folder
    assert len(hub.requests) == 1
    assert download("hf://lab/bench@v1", tmp_path).parent.name == "b" * 12


def test_a_failed_download_leaves_no_benchmark_and_can_be_repeated(hub, tmp_path):
    hub.files["README.md"], hub.failing = b"Synthetic.", {"README.md"}
    with pytest.raises(InputError, match="cannot be downloaded"):
        download("hf://lab/bench", tmp_path)
    assert not list(tmp_path.glob("lab/*/bench"))
    hub.failing = set()
    assert (download("hf://lab/bench", tmp_path) / "README.md").read_text() == "Synthetic."


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("hf://bench", "names no data set"),
        ("hf://../bench", "names no data set"),
        ("hf://lab/other", "not a data set that you have access to"),
        ("hf://lab/gated", "Accept its terms"),
        ("hf://lab/bench@v9", "no revision 'v9'"),
    ],
)
def test_clear_errors(hub, tmp_path, url, phrase):
    with pytest.raises(InputError, match=phrase):
        download(url, tmp_path)


def zipped(name):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.writestr(name, QA)
    return data.getvalue()


def tarred(name, link_to=None):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo(name)
        if link_to:
            member.type, member.linkname = tarfile.SYMTYPE, link_to
        else:
            member.size = len(QA)
        archive.addfile(member, io.BytesIO(QA))
    return data.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("causal_nuscenes.zip", lambda: zipped(QA_FILE)),
        ("data/part1.zip", lambda: zipped(f"causal_nuscenes/{QA_FILE}")),
        ("release.tar.gz", lambda: tarred(f"./Benchmark/causal_nuscenes/{QA_FILE}")),
    ],
)
def test_archives_are_unpacked(hub, tmp_path, name, content):
    hub.files = {name: content()}
    assert question_ids(tmp_path, download("hf://lab/bench", tmp_path)) == ["CR1"]


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("a.zip", lambda: zipped("../outside.json"), "leads outside"),
        ("a.tgz", lambda: tarred("frame.jpg", link_to="../outside.json"), "is a link"),
        ("a.tgz", lambda: tarred(QA_FILE)[:60], "cannot be unpacked"),
        ("a.zip", lambda: zipped(QA_FILE), "unpacks to more than"),
    ],
)
def test_bad_archives_are_refused(tmp_path, monkeypatch, name, content, phrase):
    if "more than" in phrase:
        monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 10)
    (tmp_path / name).write_bytes(content())
    with pytest.raises(InputError, match=phrase):
        archives.unpack(tmp_path / name, tmp_path / "out")
    assert [path.name for path in tmp_path.rglob("*") if not path.is_dir()] == [name]
