import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from drivebench_pipeline.construction.verification.tables import REVIEW_QUEUE
from drivebench_pipeline.web.editor import app
from drivebench_pipeline_tests.construction.verification.street import CONTROL, edge, node
from drivebench_pipeline_tests.support.author import ScriptedAuthor
from drivebench_pipeline_tests.support.built import STAGES
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, parquet_stamps
from drivebench_pipeline_tests.support.editor import call, opened, place
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project
from drivebench_pipeline_tests.support.reviews import write_review
from drivebench_pipeline_tests.support.services import PATIENCE_S, wait_until

TEAM = {"reviewers": ["ana", "ben"], "overlap": 1}


def draft(origin, graph, /, reviewer="ana", **changes):
    data = opened(origin, graph, reviewer)
    known = {"graph_fingerprint": data["entry"]["graph_fingerprint"], "replaces": data["digests"]["own"]}
    blank = {"graph": data["cleaned"], "verdict": "accept", "note": "", "questions": [], "settles": None}
    return place(graph) | known | blank | {"reviewer": reviewer} | changes


def with_a_signal(message):
    message["graph"]["nodes"].append(node("n9", CONTROL, "signal.red", stop_line_m=12).model_dump())
    message["graph"]["ego_edges"].append(edge("n9", "INHIBITS_PROCEED").model_dump())
    return message


def test_it_serves_frames_of_the_record_and_no_file_by_name(origin, graph):
    page = call(origin, "/")
    assert page.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
    frame = call(origin, "/api/frame", slot="Tp0p0", camera="cam_front", **place(graph))
    assert frame.data.startswith(b"\xff\xd8")
    assert call(origin, "/api/frame", slot="..", camera="../drivebench.yaml", **place(graph)).status == 404
    assert {call(origin, path).status for path in ("/drivebench.yaml", "/../drivebench.yaml", "/lake")} == {
        404
    }


def test_of_two_saves_at_once_one_is_a_conflict(origin, root, graph):
    drafts = [draft(origin, graph, note=note) for note in ("one", "two")]
    with ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda sent: call(origin, "/api/save", sent), drafts))
    assert sorted(reply.status for reply in replies) == [200, 409]
    [winner] = [sent for sent, reply in zip(drafts, replies, strict=True) if reply.status == 200]
    assert [review["note"] for review in opened(origin, graph)["reviews"]] == [winner["note"]]


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"graph_fingerprint": "gold"}, 409, "changed this sample's graph"),
        ({"settles": "rold"}, 409, "reviews have changed"),
        ({"graph": {"nodes": []}}, 422, "exactly one EGO node"),
        ({"verdict": None}, 422, "nothing to save"),
        ({"scene_id": "../elsewhere"}, 404, "no graph of that sample"),
        ({"note": "\ud800"}, 422, "JSON"),
    ],
)
def test_nothing_is_saved_that_a_run_could_not_use(origin, root, graph, changes, status, words):
    reply = call(origin, "/api/save", draft(origin, graph) | changes)
    assert reply.status == status
    assert words in reply.json["message"]
    assert not (root / "reviews").exists()


def test_a_reviewer_s_name_stays_in_the_sample_s_folder(origin, root, graph):
    saved = call(origin, "/api/save", draft(origin, graph, "../../ana")).json
    assert (root / saved["path"]).parent == root / "reviews/toy" / graph.scene_id / graph.sample_id
    assert opened(origin, graph)["entry"]["verified_by"] == "../../ana"


def test_a_hand_written_file_is_replaced_under_its_own_name(origin, root, graph):
    path = write_review(root, "toy", graph, "Ana", "fine")
    path = path.rename(path.with_suffix(".yml"))
    assert call(origin, "/api/save", draft(origin, graph)).json["status"] == "accepted"
    assert sorted(file.name for file in path.parent.rglob("*.y*")) == ["Ana.1.yml", "Ana.yml"]


def test_the_overlap_is_blind_and_a_dispute_holds_until_settled(origin, root, graph):
    write_project(root, sources=SOURCES, review=TEAM)
    before = opened(origin, graph, "ben"), call(origin, "/api/queue", reviewer="ben").json
    first = call(origin, "/api/save", draft(origin, graph, "ANA", graph={"ego_edges": []}, note="Secret."))
    assert (first.json["status"], first.json["path"].rpartition("/")[2]) == ("awaits_second", "ana.yaml")
    assert (opened(origin, graph, "ben"), call(origin, "/api/queue", reviewer="ben").json) == before
    assert call(origin, "/api/save", draft(origin, graph, "ben")).json["status"] == "disputed"
    seen = opened(origin, graph, "ben")
    assert [review["note"] for review in seen["reviews"]] == ["Secret.", ""]
    assert call(origin, "/api/queue", reviewer="cy").json[0]["sample_id"] == graph.sample_id

    settlement = draft(origin, graph, "cy", settles=seen["entry"]["reviews_fingerprint"])
    assert call(origin, "/api/save", settlement).json["status"] == "accepted"
    run_stages(root, STAGES)
    assert [entry.verified_by for entry in stored(root, REVIEW_QUEUE) if entry.verified_by] == ["cy"]
    [pair] = drivebench(root, "review", "--json").json["agreement"]
    assert (pair["reviewers"], pair["n_samples"], pair["raw"], pair["edge_raw"]) == (["ana", "ben"], 1, 0, 0)
    assert "ana and ben" in drivebench(root, "review", "--status").out


def test_progress_does_not_give_a_blind_verdict_away(origin, root, graph):
    write_project(root, sources=SOURCES, review=TEAM)
    write_review(root, "toy", graph, "ana", "reject")
    assert list(call(origin, "/api/progress", reviewer="ben").json["statuses"]) == ["unreviewed"]
    assert call(origin, "/api/progress", reviewer="ana").json["statuses"]["rejected"] == 1


def test_the_questions_foretold_do_not_give_a_blind_edit_away(origin, root, graph):
    write_project(root, sources=SOURCES, review=TEAM)
    edited = with_a_signal(draft(origin, graph))
    assert call(origin, "/api/impact", edited).json["gained"]
    call(origin, "/api/save", edited)
    foretold = call(origin, "/api/impact", draft(origin, graph, "ben")).json
    assert foretold["gained"] == foretold["lost"] == []


def test_a_withdrawal_keeps_the_note_and_touches_nobody_else_s_verdict(origin, graph):
    call(origin, "/api/save", draft(origin, graph, graph={"ego_edges": []}, note="Unsure."))
    replaces = opened(origin, graph)["digests"]["own"]
    message = place(graph) | {"is_settlement": False, "replaces": replaces}
    assert call(origin, "/api/withdraw", message | {"reviewer": "ben"}).status == 409
    assert call(origin, "/api/withdraw", message | {"reviewer": "ana"}).json["status"] == "unreviewed"
    [review] = opened(origin, graph)["reviews"]
    assert (review["verdict"], review["edited"], review["note"]) == (None, False, "Unsure.")


@pytest.mark.slow
def test_an_added_signal_reaches_a_model_author_in_the_requests_foretold(origin, root, graph):
    with OpenAIServer(ScriptedAuthor()) as server:
        run_stages(write_project(root, sources=SOURCES, author=server.entry(model="gpt-5.2")), STAGES)
        sent, stamps, accepted = len(server.calls), parquet_stamps(root), with_a_signal(draft(origin, graph))
        foretold = call(origin, "/api/impact", accepted).json
        assert (len(server.calls), parquet_stamps(root), (root / "reviews").exists()) == (sent, stamps, False)
        call(origin, "/api/save", accepted)
        run_stages(root, STAGES)
        assert foretold["requests"] == len(server.calls) - sent > 0
        assert all("n9" in call.text for call in server.calls[sent:])
    assert foretold["cost_usd"] > 0
    assert foretold["questions_to_come"]
    assert foretold["stale"]["qa_candidates"] == 1


def test_drafts_that_were_left_behind_are_not_rehearsed(origin, graph, monkeypatch):
    rehearsed, arrived, may_end = [], threading.Semaphore(0), threading.Event()
    monkeypatch.setattr(app, "as_settlement", lambda *_: arrived.release())
    monkeypatch.setattr(app, "impact", lambda _, d, __: (rehearsed.append(d.note), may_end.wait(PATIENCE_S)))
    first = draft(origin, graph)
    with ThreadPoolExecutor(3) as pool:
        for note in "abc":
            pool.submit(call, origin, "/api/impact", first | {"note": note})
            assert arrived.acquire(timeout=PATIENCE_S)
            wait_until(lambda: rehearsed)
        may_end.set()
    assert rehearsed == ["a", "c"]


def test_a_broken_configuration_is_reported_until_it_is_mended(origin, root):
    write_project(root, sources=SOURCES, review={"reviewers": ["ana", "Ana"]})
    assert "names a reviewer twice" in call(origin, "/api/queue", reviewer="ana").json["message"]
    write_project(root, sources=SOURCES)
    assert call(origin, "/api/queue", reviewer="ana").status == 200


def test_the_command_serves_until_interrupted(root):
    command = [sys.executable, "-m", "drivebench_pipeline", "review", "--port", "0", "--reviewer", "ana"]
    with subprocess.Popen(
        command, cwd=root, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            origin = process.stdout.readline().split()[-1].rstrip("/")
            assert origin.startswith("http://127.0.0.1:")
            assert call(origin, "/api/project").json["reviewer"] == "ana"
            taken = drivebench(root, "review", "--port", urlsplit(origin).port)
            assert (taken.status, "cannot be listened on" in taken.err) == (2, True)
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=PATIENCE_S)[1], process.returncode) == ("", 0)
