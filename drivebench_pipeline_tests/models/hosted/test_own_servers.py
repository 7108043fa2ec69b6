"""New weights never get the old weights' answers."""

import itertools

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.models.client import identity
from drivebench_pipeline.models.hosted import own_servers
from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.journal_files import dump_records
from drivebench_pipeline.models.providers import make_hosted
from drivebench_pipeline.models.servers import SERVERS
from drivebench_pipeline.pipeline.writing import forewarnings
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.asking import asked, configure, questions, texts
from drivebench_pipeline_tests.support.commands import drivebench
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import write_project

PLUG_IN = """
from pathlib import Path

class Model:
    def __init__(self, **options):
        self.options = options

    def __call__(self, request):
        for key in self.options.keys() & {"log", "seen"}:
            with open(self.options[key], "a") as file:
                file.write("asked")
        return Path("run/best.pt").read_text()
"""


@pytest.fixture(autouse=True)
def quick_clock(monkeypatch):
    monkeypatch.setattr(own_servers, "_CLOCK_TICK_S", 0)


def check(root):
    with Project(root) as project:
        own_servers.check_weights(project)


@pytest.mark.parametrize("revision", ["1.10", "2026-05-01", "1e3", "1_000", "0x10", "no", "007"])
def test_a_revision_is_read_as_written(tmp_path, revision):
    entry = f"{{kind: python, model: m.py:f, revision: {revision}, options: {{revision: 1.10}}}}"
    (tmp_path / "drivebench.yaml").write_text(f"sources: {{}}\nmodels:\n  m: {entry}\n")
    model = Project(tmp_path).config.models["m"]
    assert (model.revision, model.options) == (revision, {"revision": 1.1})


def test_a_server_is_its_address_unless_it_is_named(tmp_path):
    with OpenAIServer(lambda _: "A") as a, OpenAIServer(lambda _: "B") as b:
        assert texts(asked(configure(tmp_path, a.entry()), questions(1))) == ["A"]
        (warning,) = forewarnings(Project(configure(tmp_path, b.entry())))
        label = a.base_url.replace("http://127.0.0.1", "localhost")
        assert f"`server: {label}`" in warning
        assert texts(asked(tmp_path, questions(1))) == ["B"]
        assert texts(asked(configure(tmp_path, b.entry(server=label)), questions(1))) == ["A"]
        write_project(tmp_path, sources={}, models={"renamed": a.entry()})
        assert texts(asked(tmp_path, questions(1), "renamed")) == ["A"]
    assert (len(a.calls), len(b.calls)) == (1, 1)


def test_an_entry_keeps_the_label_that_the_first_release_gave_it(tmp_path):
    def labels(**ports):
        urls = {name: f"http://127.0.0.1:{port}/v1".replace(":80/", "/") for name, port in ports.items()}
        entries = {name: {"kind": "openai", "model": "x", "base_url": url} for name, url in urls.items()}
        write_project(tmp_path, sources={}, models=entries)
        asked(tmp_path, [], next(iter(ports)))
        project = Project(tmp_path)
        return [identity(project, entry)["server"] for entry in project.config.models.values()]

    common = {"model": "openai/x/", "site": "localhost/v1"}
    notes = [
        common | {"name": "models.a", "port": 1, "label": "localhost/v1"},
        common | {"name": "models.b", "port": 2, "label": "localhost/v1#2"},
    ]
    Project(write_project(tmp_path, sources={})).lake.store.put(
        f"{SERVERS}/00000001.log", dump_records(notes)
    )
    assert labels(a=3, renamed=2) == ["localhost/v1", "localhost/v1#2"]
    assert labels(a=4, b=1, c=3) == ["localhost:4/v1", "localhost:1/v1", "localhost/v1"]
    assert labels(a=80) == ["localhost/v1#default-port"]


@pytest.mark.parametrize(
    ("settings", "is_billed"),
    [
        ({}, True),
        ({"base_url": "https://gateway.example.com/api/v1"}, True),
        ({"base_url": "https://gpu.example.edu/v1", "price": {"input": 0, "output": 0}}, False),
        ({"base_url": "http://localhost:8000/v1"}, False),
        ({"base_url": "http://node7:8000/v1"}, False),
        ({"base_url": "http://10.1.2.3:8000/v1"}, False),
        ({"base_url": "http://gpu.cluster.local/v1"}, False),
    ],
)
def test_only_a_private_or_free_server_is_the_users_own(tmp_path, settings, is_billed):
    project = Project(configure(tmp_path, {"kind": "openai", "model": "x", **settings}))
    assert make_hosted(project, project.config.models["m"]).is_billed == is_billed


def test_two_entries_that_would_make_the_same_requests_are_refused(tmp_path, openai):
    tiny_benchmark.write_sample(tmp_path)
    first = openai.entry(tasks=["qa"], preset="blind")
    tiny_benchmark.configure(tmp_path, a=first, b=first | {"concurrency": 2, "tasks": ["qa", "bte"]})
    with pytest.raises(InputError, match=r"models\.b.*same requests as 'a'.*`revision`"):
        tiny_benchmark.predict(tmp_path)
    others = {"b": {"revision": "2"}, "c": {"tasks": ["bte"]}, "d": {"preset": "text_only"}}
    tiny_benchmark.configure(tmp_path, a=first, **{name: first | more for name, more in others.items()})
    assert tiny_benchmark.predict(tmp_path) == len(openai.calls) == 13


def test_a_run_with_nothing_to_ask_notices_the_next_checkpoint(tmp_path, openai):
    tiny_benchmark.write_sample(tmp_path)
    tiny_benchmark.configure(tmp_path, m=openai.entry(tasks=["qa"], preset="blind"))
    openai.listing = lambda: {"id": openai.model, "root": "/runs/step-1000"}
    tiny_benchmark.predict(tmp_path)
    openai.listing = lambda: {"id": openai.model, "root": "/runs/step-2000"}
    ran = drivebench(tmp_path, "run")
    assert ran.status == 2 and all(word in ran.err for word in ("step-1000", "step-2000", "`revision`"))
    assert len(openai.calls) == 4


@pytest.mark.parametrize("fact", ["id", "root", "created"])
def test_other_weights_are_asked_only_under_another_revision(tmp_path, openai, fact):
    openai.listing = lambda: {"id": openai.model, fact: 1}
    asked(configure(tmp_path, openai.entry()), questions(1))
    openai.listing, openai.reply = lambda: {"id": openai.model, fact: 2}, lambda _: "new"
    with pytest.raises(InputError, match=f"`{fact}` was '1', and is '2'"):
        asked(tmp_path, questions(2))
    assert len(openai.calls) == 1

    write_project(tmp_path, sources={}, models={"m": openai.entry(), "next": openai.entry(revision="2")})
    check(tmp_path)
    assert texts(asked(tmp_path, questions(1), "next")) == ["new"]
    check(tmp_path)
    assert texts(asked(tmp_path, questions(1))) == ["re q0"]


def test_a_new_fingerprint_stops_the_run_until_the_user_vouches_for_it(tmp_path, openai):
    openai.system_fingerprint = "one"
    asked(configure(tmp_path, openai.entry()), questions(1))
    openai.system_fingerprint = "two"
    with pytest.raises(InputError, match="system_fingerprint"):
        asked(tmp_path, questions(2))
    assert len(list(open_journal(Project(tmp_path)).receipts)) == 1
    asked(configure(tmp_path, openai.entry(check_weights=False)), questions(2))
    assert texts(asked(configure(tmp_path, openai.entry()), questions(3))) == ["re q0", "re q1", "re q2"]


def test_a_list_that_tells_the_time_or_a_server_that_is_down_changes_nothing(tmp_path):
    clock = itertools.count()
    with OpenAIServer() as server:
        server.listing = lambda: {"id": server.model, "root": "r", "created": next(clock)}
        for count in (1, 2, 3):
            asked(configure(tmp_path, server.entry()), questions(count))
            check(tmp_path)
    check(tmp_path)
    assert texts(asked(tmp_path, questions(3))) == ["Answer: Yes"] * 3 and len(server.calls) == 3


@pytest.fixture
def plug_in(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "best.pt").write_text("old")
    (tmp_path / "model.py").write_text(PLUG_IN)
    return lambda **more: configure(tmp_path, {"kind": "python", "model": "model.py:Model", **more})


@pytest.mark.parametrize(
    "options", [{"checkpoint": "run/best.pt"}, {"parts": [{"folder": "run"}]}, {"output_dir": "run"}]
)
def test_a_file_that_an_option_names_is_part_of_the_model(tmp_path, plug_in, options):
    root = plug_in(options=options | {"log": "calls.txt", "cwd": ".", "blank": "", "text": "x" * 5000})
    assert texts(asked(root, questions(1))) == texts(asked(root, questions(1))) == ["old"]
    (tmp_path / "run" / "best.pt").write_text("new")
    assert texts(asked(root, questions(1))) == ["new"]
    assert (tmp_path / "calls.txt").read_text() == "asked" * 2


def test_weights_on_a_command_line_are_part_of_the_model(tmp_path, plug_in):
    def model():
        command = ["cat", "--weights=run/best.pt", "notes.txt"]
        project = Project(configure(tmp_path, {"kind": "command", "command": command}))
        return identity(project, project.config.models["m"])

    first = model()
    (tmp_path / "notes.txt").write_text("written")
    assert model() == first
    (tmp_path / "run" / "best.pt").write_text("new")
    assert model() != first


def test_a_named_file_that_the_plug_in_writes_stops_it_until_it_is_unwatched(tmp_path, plug_in):
    (tmp_path / "seen.txt").touch()
    with pytest.raises(InputError, match=r"seen\.txt.*`unwatched`"):
        asked(plug_in(options={"seen": "seen.txt"}), questions(3))
    for _ in range(2):
        asked(plug_in(options={"seen": "seen.txt"}, unwatched=["seen.txt"]), questions(3))
    assert (tmp_path / "seen.txt").read_text() == "asked" * 4
