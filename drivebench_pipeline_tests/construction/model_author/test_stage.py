"""The whole path, through the real SDKs against the loopback servers."""

import json
import shutil
from collections import Counter

import pytest
import yaml

from drivebench_pipeline.construction.graphs.tables import GRAPHS
from drivebench_pipeline.domain.questions import CF_TRAJECTORIES, QA, QA_CANDIDATES
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline.pipeline.stages import CONSTRUCTION
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.anthropic_server import AnthropicServer
from drivebench_pipeline_tests.support.author import Asked, ScriptedAuthor, graph_for
from drivebench_pipeline_tests.support.bedrock_server import BedrockServer
from drivebench_pipeline_tests.support.loopback import Answer, Fault
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project
from drivebench_pipeline_tests.support.reviews import accept_all, cleaned_graphs, write_review

AUTHORED = ("graphs", "qa_candidates", "cf_trajectories")
TO_GRAPHS = CONSTRUCTION[:2]


def build(root, stages=CONSTRUCTION, **options):
    """How many samples each of the author's stages computed."""
    outcomes = run_stages(root, stages, **options)
    return [outcomes[name].computed for name in AUTHORED if name in outcomes]


def errors(root):
    return [problem.message for problem in stored(root, PROBLEMS) if problem.severity == "error"]


def sent(server):
    """The billed requests since the last look, counted by kind."""
    calls, server.calls = server.calls, []
    return Counter(asked.kind + " repair" * asked.is_repair for asked in map(Asked, calls))


def careless(asked, reply):
    """First graphs cite an unknown rule, first paths jump, and distractor sets have a hopeless question."""
    if asked.kind == "graph" and not asked.is_repair:
        reply["ego_edges"][0]["rules"] = ["MADE-UP"]
    if asked.kind == "path" and not asked.is_repair:
        reply["waypoints"][3]["x_m"] += 20
    if asked.set == "distractor":
        hopeless = reply["questions"][0] | {"question": "If it left now, would you stop, or go on?"}
        return {"questions": [hopeless, *([] if asked.is_repair else reply["questions"])]}
    return reply


@pytest.mark.parametrize("batch", [False, True], ids=["live", "batch"])
@pytest.mark.parametrize("server_class", [OpenAIServer, AnthropicServer, BedrockServer], ids=lambda s: s.kind)
def test_bad_replies_among_the_good(project, server_class, batch):
    with server_class(ScriptedAuthor(careless, writes_paths=True)) as server:
        root = project(server, {"batch": batch})
        build(root)
        rounds = 0
        while any(job.state == "running" for job in server.jobs.values()):
            assert errors(root) == []
            server.finish()
            build(root)
            rounds += 1
        assert rounds == (6 if batch else 0)
        assert {call.batch is not None for call in server.calls} == {batch}
        repairs = [call.text for call in server.calls if Asked(call).is_repair]
        assert sent(server) == {
            **{"graph": 2, "graph repair": 2, "questions": 6, "questions repair": 2},
            **{"path": 2, "path repair": 2},
        }
        assert sum("MADE-UP is no driving rule" in text for text in repairs) == 2
        assert build(root) == build(root, retry_failed=True) == [0, 0, 0] and not server.calls

    assert errors(root) == []
    assert [(g.author, len(g.request_keys)) for g in stored(root, GRAPHS)] == [(server.model, 2)] * 2
    candidates = stored(root, QA_CANDIDATES)
    assert {question.qa_type for question in candidates} == {"ladder", "dormant", "distractor"}
    assert not any(" or " in question.question for question in candidates)
    assert (
        sum("is left out" in p.message and "alternatives" in p.message for p in stored(root, PROBLEMS)) == 2
    )
    paths = stored(root, CF_TRAJECTORIES)
    assert {path.author for path in paths} == {"simulator", server.model}
    assert all(path.checks_passed for path in paths)
    assert {path.question_key for path in paths} <= {question.question_key for question in stored(root, QA)}


@pytest.mark.parametrize(
    ("bad", "message", "first", "retried"),
    [
        (
            "I see a road.",
            "unusable even after a repair",
            {"graph": 2, "graph repair": 2},
            {"graph repair": 2},
        ),
        (Answer("No.", "refused"), "it is a refusal: 'No.'", {"graph": 2}, {"graph": 2}),
        (Answer('{"nodes": [', "truncated"), "a larger `max_tokens`", {"graph": 2}, {"graph": 2}),
    ],
    ids=["invalid", "refused", "truncated"],
)
def test_a_billed_failure_is_a_problem_and_only_retry_failed_pays_again(
    project, bad, message, first, retried
):
    with OpenAIServer(lambda call: bad) as server:
        root = project(server)
        build(root, TO_GRAPHS)
        assert sent(server) == first
        assert stored(root, GRAPHS) == []
        assert [message in error and "--retry-failed" in error for error in errors(root)] == [True, True]
        server.reply = ScriptedAuthor()
        assert build(root, TO_GRAPHS) == [0]
        build(root, TO_GRAPHS, retry_failed=True)
        assert sent(server) == retried
        assert len(stored(root, GRAPHS)) == 2 and errors(root) == []


def test_a_failed_set_leaves_the_others_standing_and_is_all_that_is_asked_again(project):
    failures = {"active": Fault(400, "no thanks"), "dormant": Answer("No.", "refused")}
    with OpenAIServer(ScriptedAuthor(lambda asked, reply: failures.get(asked.set, reply))) as server:
        root = project(server)
        build(root)
        assert {question.qa_type for question in stored(root, QA_CANDIDATES) if not question.marks} == {
            "distractor"
        }
        assert any(question.marks for question in stored(root, QA_CANDIDATES))
        assert sum("The next run repeats it" in error for error in errors(root)) == 2
        failures.clear()
        for options, asked_again in (({}, "active"), ({"retry_failed": True}, "dormant")):
            server.calls.clear()
            build(root, **options)
            assert [Asked(call).set for call in server.calls] == [asked_again] * 2
        assert errors(root) == []


def test_questions_wait_for_review_and_only_an_edit_pays_again(project):
    with AnthropicServer(ScriptedAuthor(writes_paths=True)) as server:
        root = project(server, require_review=True)
        assert build(root) == [2, 0, 0] and sent(server) == {"graph": 2}
        accept_all(root)
        build(root)
        sets = [call for call in server.calls if Asked(call).kind == "questions"]
        assert sorted(Counter(call.cached_prefix for call in sets if call.cached_prefix).values()) == [3, 3]
        assert sent(server) == {"questions": 6, "path": 2}

        (source, graph), _ = cleaned_graphs(root)
        write_review(root, source, graph, reviewer="ben", note="Fine by me too.")
        assert build(root) == [0, 0, 0]

        edges = [edge.model_dump() | {"mechanism": "As edited."} for edge in graph.ego_edges]
        write_review(root, source, graph, edit={"ego_edges": edges})
        assert build(root) == [0, 1, 1]
        assert all("As edited." in call.text for call in server.calls)
        assert sent(server) == {"questions": 3, "path": 1}

        rows = [stored(root, table) for table in (GRAPHS, QA, CF_TRAJECTORIES)]
        shutil.rmtree(root / ".drivebench")
        for folder in set((root / "lake").iterdir()) - {root / "lake" / "_journal"}:
            shutil.rmtree(folder) if folder.is_dir() else folder.unlink()
        assert build(root) == [2, 2, 2] and not server.calls
        assert rows == [stored(root, table) for table in (GRAPHS, QA, CF_TRAJECTORIES)]
        assert not (root / ".drivebench" / "cache" / "pictures").exists()


def test_an_edited_rule_or_prompt_redoes_only_the_samples_that_it_was_shown_to(project, drives, tmp_path):
    abroad = shutil.copytree(drives, tmp_path / "abroad")
    (log,) = abroad.glob("*/log.json")
    log.write_text(json.dumps([row | {"location": "singapore-x"} for row in json.loads(log.read_text())]))
    rule = {"rule_id": "SG-RED", "name": "As edited", "priority": 1, "category": "TRAFFIC_CONTROL"}
    edit = {"jurisdiction": "SG", "rules": [rule | {"when_to_apply": "Red.", "required_action": "Wait."}]}
    with OpenAIServer(ScriptedAuthor()) as server:
        sources = {
            name: {"kind": "nuscenes", "path": str(p)} for name, p in {"a": drives, "sg": abroad}.items()
        }
        root = project(server, sources=sources)
        build(root, TO_GRAPHS)
        assert ["[SG-RED]" in call.system for call in server.calls] == [False, False, True, True]
        server.calls.clear()

        (root / "rules").mkdir()
        (root / "rules" / "mine.yaml").write_text(yaml.safe_dump(edit))
        assert build(root, TO_GRAPHS) == [2]
        assert ["[SG-RED] As edited" in call.system for call in server.calls] == [True, True]
        server.calls.clear()
        (root / "rules" / "mine.yaml").unlink()
        assert build(root, TO_GRAPHS) == [2] and not server.calls

        (root / "prompts").mkdir()
        (root / "prompts" / "author_set.md").write_text("Later.")
        assert build(root, TO_GRAPHS) == [0]
        (root / "prompts" / "author_definitions.md").write_text("Our own words.")
        assert build(root, TO_GRAPHS) == [4]
        assert ["Our own words." in call.system for call in server.calls] == [True] * 4


def test_a_short_budget_finishes_whole_samples(project):
    def dear(asked, reply):
        return Answer(json.dumps(reply), output_tokens=1000)

    with OpenAIServer(ScriptedAuthor(dear)) as server:
        entry = {"price": {"input": 0, "output": 1000}, "max_tokens": 1000}
        root = project(server, entry, budget_usd=7.5)
        build(root)
        assert sent(server) == {"graph": 2, "questions": 3}
        assert len({question.sample_key for question in stored(root, QA_CANDIDATES)}) == 1
        assert "1 left undone" in errors(root)[0]
        build(project(server, entry, budget_usd=20))
        assert sent(server) == {"questions": 3} and errors(root) == []


def test_a_missing_frame_is_an_error_until_it_is_restored(project, drives, tmp_path):
    copy = shutil.copytree(drives, tmp_path / "copy")
    with OpenAIServer(ScriptedAuthor()) as server:
        root = project(server, sources={"toy": {"kind": "nuscenes", "path": "copy"}})
        run_stages(root, TO_GRAPHS[:1])
        frame = copy / Project(root).lake.read(TO_GRAPHS[0].writes[0])[0].images[0].path
        frame.rename(tmp_path / "away")
        build(root, TO_GRAPHS)
        assert sent(server) == {"graph": 1}
        assert f"{frame.name} is missing" in errors(root)[0]
        (tmp_path / "away").rename(frame)
        assert build(root, TO_GRAPHS) == [1] and errors(root) == []


def test_a_plug_in_is_told_the_schema_in_words(drives, tmp_path):
    reply = json.dumps(graph_for(""))
    code = (
        f"def write(request):\n    return {reply!r} if 'ego_edges' in request['prompt'] else 'What format?'\n"
    )
    (tmp_path / "mine.py").write_text(code)
    sources = {"toy": {"kind": "nuscenes", "path": str(drives)}}
    write_project(tmp_path, sources=sources, author={"kind": "python", "model": "mine.py:write"})
    build(tmp_path, TO_GRAPHS)
    assert [(g.author, len(g.request_keys)) for g in stored(tmp_path, GRAPHS)] == [("mine.py:write", 1)] * 2


def test_a_graph_that_says_nothing_does_not_leave_the_benchmark_in_silence(project):
    blank = dict.fromkeys(["nodes", "ego_edges", "distractors"], ())
    with OpenAIServer(ScriptedAuthor(lambda asked, reply: reply | blank)) as server:
        root = project(server)
        build(root)
    assert sent(server) == {"graph": 2}
    assert ["nothing to ask about" in problem.message for problem in stored(root, PROBLEMS)] == [True, True]
