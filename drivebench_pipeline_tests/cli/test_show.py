"""`show` and `why`, against what a server really receives."""

import base64
import re
import shutil

import pytest

from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer

MARKUP = "<img src=x onerror=alert(1)> {{ 7 * 7 }} \x1b[31m"


@pytest.fixture
def server():
    with OpenAIServer() as started:
        yield started


@pytest.fixture
def release(tmp_path, server):
    questions = tiny_benchmark.QUESTIONS | {"dormant": [tiny_benchmark.question("DQ1", MARKUP)]}
    tiny_benchmark.write_sample(tmp_path, questions=questions)
    return tiny_benchmark.configure(tmp_path, m=server.entry(preset="front"))


def shown(root, id):
    """The system prompt, the texts, and the pictures on the page."""
    found = drivebench(root, "show", id, "--json").json
    page = (root / "pictures/request.html").read_text(encoding="utf-8")
    images = [base64.b64decode(data) for data in re.findall(r'base64,([^"]+)"', page)]
    return found["system"], [part["text"] for part in found["message"] if "text" in part], images


def test_before_any_run_it_shows_the_very_bytes_of_a_marked_request(tmp_path, server):
    root = synthetic_project(
        tmp_path, [0], images=True, models={"m": server.entry(preset="front", tasks=["qa"])}
    )
    request = shown(root, "m")
    assert len(request[2]) == 2 and not server.requests and not list(root.glob("lake/**/*.parquet"))
    run_pipeline(root, yes=True)
    assert request in [(call.system, call.texts, call.images) for call in server.calls]


def test_an_id_picks_the_task_and_why_tells_of_the_same_request(release, server):
    run_pipeline(release, yes=True)
    sent = [(call.system, call.texts, call.images) for call in server.calls]
    ids = ["m/CR1", "m/CR1/cte", "m/traj_BTE"]
    assert len({sent.index(shown(release, id)) for id in ids}) == len(ids)
    for id in ids:
        assert (
            drivebench(release, "why", id, "--json").json["sent"].items()
            < drivebench(release, "show", id, "--json").json.items()
        )
    assert re.findall(r"[\w-]+\.jpg", drivebench(release, "why", "m/CR1").out) == ["Tp0p0-cam_front.jpg"]
    assert sql(release, "SELECT count(*) FROM spending") == [(len(sent),)] and len(server.calls) == len(sent)


@pytest.mark.parametrize(
    "change",
    [
        lambda root, server: tiny_benchmark.paint(root / tiny_benchmark.image_name(), "pink"),
        lambda root, server: tiny_benchmark.configure(root, m=server.entry(preset="default")),
        lambda root, server: tiny_benchmark.configure(root),
        lambda root, server: shutil.rmtree(root / "bench"),
    ],
    ids=["frame", "preset", "no model", "no source"],
)
def test_why_does_not_pass_todays_request_off_as_the_one_sent(release, server, change):
    run_pipeline(release, yes=True)
    change(release, server)
    told = drivebench(release, "why", "m/CR1").out
    assert "have changed since" in told and "Without the cyclist" in told and "System prompt" not in told


def test_what_cannot_be_shown_is_refused_with_a_remedy(release):
    for id in ("rule_based", "m/nothing"):
        refused = drivebench(release, "show", id)
        assert refused.status == 2 and "The models that are asked: m." in refused.err
    (release / tiny_benchmark.image_name()).unlink()
    assert "is missing. Restore the files" in drivebench(release, "show").err
    assert "Add a model" in drivebench(tiny_benchmark.configure(release), "show").err


@pytest.mark.browser
def test_the_page_opens_from_disk_and_text_stays_text(release, tmp_path):
    printed = drivebench(release, "show", "m/DQ1", "--out", tmp_path / "page.html").out
    assert "{{ 7 * 7 }}" in printed and "\x1b" not in printed
    system, texts, _ = shown(release, "m/DQ1")
    with browser_page() as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.locator("pre").all_text_contents() == [system, *texts] and MARKUP in texts[-1]
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [32]
