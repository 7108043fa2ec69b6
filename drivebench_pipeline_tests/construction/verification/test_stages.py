"""Reviews, audits and alignment in a project, from the logs to the questions."""

import json
import shutil

import pytest

from drivebench_pipeline.construction.verification.checks import vocabulary
from drivebench_pipeline.construction.verification.tables import (
    ALIGNMENT_CHANGES,
    GRAPH_CHECKS,
    REVIEW_QUEUE,
    REVIEWED_GRAPHS,
    REVIEWS,
    VERIFIED_GRAPHS,
    QuestionVerdict,
)
from drivebench_pipeline.domain.questions import QA, QA_CANDIDATES
from drivebench_pipeline.domain.tables import PROBLEMS
from drivebench_pipeline_tests.support.author import ScriptedAuthor
from drivebench_pipeline_tests.support.built import STAGES
from drivebench_pipeline_tests.support.commands import SOURCES, drivebench, parquet_stamps, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project
from drivebench_pipeline_tests.support.readers import RULE, put
from drivebench_pipeline_tests.support.reviews import asked_about, cleaned_graphs, write_review

UNTIL_IN_USE = STAGES[: [stage.name for stage in STAGES].index("verified_graphs") + 1]
NO_EDGES = {"ego_edges": []}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = synthetic_project(tmp_path_factory.mktemp("built"), seeds=(0,), images=True)
    run_stages(root, STAGES)
    return root


@pytest.fixture
def root(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


@pytest.fixture(scope="module")
def graph(built):
    return asked_about(built)


def of(root, table, graph):
    return [row for row in stored(root, table) if row.sample_key == graph.sample_key]


def computed(root, stages=UNTIL_IN_USE, **options):
    return {
        name: n for name, o in run_stages(root, stages, **options).items() if (n := o.computed + o.dropped)
    }


def messages(root, severity="warning"):
    return " ".join(problem.message for problem in stored(root, PROBLEMS) if problem.severity == severity)


def test_unreviewed_graphs_are_in_use_but_never_called_verified(built):
    """Upstream names every graph `_verified`."""
    assert stored(built, VERIFIED_GRAPHS) == [graph for _, graph in cleaned_graphs(built)] != []
    assert {(e.status, e.in_use, e.verified_by) for e in stored(built, REVIEW_QUEUE)} == {
        ("unreviewed", True, None)
    }


def test_an_edit_by_anyone_redoes_its_sample_alone_and_reaches_the_questions(root, built, graph):
    """Upstream hard-codes one reviewer, and some of its stages read the graph from before the edit."""
    path = write_review(root, "toy", graph, "Zoë O'Neil", edit=NO_EDGES, note="Nothing holds it.")
    written = path.read_bytes(), path.stat().st_mtime_ns
    done = computed(root, STAGES)
    assert done["reviewed_graphs"] == done["verified_graphs"] == done["qa_candidates"] == 1
    assert not {"graphs", "cleaned_graphs", "graph_checks"} & done.keys()
    [used], [review] = of(root, VERIFIED_GRAPHS, graph), stored(root, REVIEWS)
    assert (used.ego_edges, used.verified_by, used.edited_by) == ([], "Zoë O'Neil", "Zoë O'Neil")
    assert used.ego_state.behavior_explanation.endswith("Nothing in the graph holds it back.")
    assert (review.state, review.note, review.edited) == ("current", "Nothing holds it.", True)
    for table in (QA_CANDIDATES, REVIEW_QUEUE):
        before, after = stored(built, table), stored(root, table)
        assert {row.sample_key for row in before + after if (row in before) != (row in after)} == {
            graph.sample_key
        }
    assert computed(root, STAGES) == {}
    assert (path.read_bytes(), path.stat().st_mtime_ns) == written

    path.unlink()
    run_stages(root, STAGES)
    for table in (VERIFIED_GRAPHS, REVIEW_QUEUE, REVIEWS, ALIGNMENT_CHANGES, QA):
        assert stored(root, table) == stored(built, table)


def test_an_edit_may_cite_only_driving_rules_that_exist(root, graph):
    edges = [edge.model_dump() | {"rules": ["GEN-FOLLOW", "GEN-FOLOW"]} for edge in graph.ego_edges]
    write_review(root, "toy", graph, edit={"ego_edges": edges})
    computed(root)
    assert "cites 'GEN-FOLOW', which is not a known driving rule. Did you mean 'GEN-FOLLOW'?" in messages(
        root, "error"
    )
    assert of(root, VERIFIED_GRAPHS, graph) == []

    put(root / "rules" / "mine.yaml", {"rules": [RULE | {"rule_id": "GEN-FOLOW"}]})
    computed(root)
    assert messages(root, "error") == ""
    assert of(root, VERIFIED_GRAPHS, graph)[0].ego_edges[0].rules == ["GEN-FOLLOW", "GEN-FOLOW"]


def test_accepting_leaves_what_selection_reads_untouched(root, built, graph):
    write_review(root, "toy", graph)
    computed(root)
    assert stored(root, REVIEWED_GRAPHS) == stored(built, REVIEWED_GRAPHS)
    assert [g.verified_by for g in stored(root, VERIFIED_GRAPHS) if g.verified_by] == ["ana"]


@pytest.mark.parametrize(
    ("review", "status", "severity", "words"),
    [
        ({"verdict": "reject"}, "rejected", "warning", ""),
        ({"verdict": "needs_review"}, "needs_review", "warning", "1 graph waits for review"),
        (
            {"graph": "gold", "edit": NO_EDGES},
            "outdated",
            "warning",
            "ana.yaml was made against an older graph",
        ),
        ({"verdict": "fine"}, "damaged", "error", "ana.yaml, line 2 (verdict): unknown value"),
    ],
)
def test_an_objection_takes_the_graph_out_of_use(root, graph, review, status, severity, words):
    path = write_review(root, "toy", graph, **review)
    computed(root)
    assert of(root, VERIFIED_GRAPHS, graph) == []
    assert of(root, REVIEWED_GRAPHS, graph) == ([] if status == "rejected" else [graph])
    assert [entry.status for entry in of(root, REVIEW_QUEUE, graph)] == [status]
    assert words in messages(root, severity)
    assert path.exists()


def test_a_misplaced_review_is_reported(root, graph):
    lost = [
        write_review(root, "toy", graph.model_copy(update={"scene_id": "typo"})),
        write_review(root, "toy", graph.model_copy(update={"sample_id": "SAMPLED_99"})),
        write_review(root, "tyo", graph),
        (path := write_review(root, "toy", graph)).rename(path.with_suffix(".txt")),
    ]
    computed(root)
    assert all(path.relative_to(root).as_posix() in messages(root) for path in lost)


def test_a_rejected_question_leaves_the_benchmark(root, graph):
    question = of(root, QA, graph)[0]
    write_review(
        root, "toy", graph, verdict=None, questions=[QuestionVerdict.on(question, "reject").model_dump()]
    )
    assert "qa_candidates" not in computed(root, STAGES)
    assert question.question_id not in [kept.question_id for kept in of(root, QA, graph)]


def test_a_model_s_graph_is_cross_checked_and_gets_no_question_until_it_is_accepted(root):
    """Its author here overlooks every cause."""
    blind = ScriptedAuthor(lambda asked, reply: reply | NO_EDGES if asked.kind == "graph" else reply)
    with OpenAIServer(blind) as server:
        run_stages(write_project(root, sources=SOURCES, author=server.entry()), STAGES)
        graphs = [graph for _, graph in cleaned_graphs(root)]
        assert (stored(root, VERIFIED_GRAPHS), stored(root, QA), len(server.calls)) == ([], [], len(graphs))
        assert f"{len(graphs)} graphs wait for review" in messages(root)
        assert max(entry.disagreement for entry in stored(root, REVIEW_QUEUE)) >= 3

        write_review(root, "toy", graphs[0])
        run_stages(root, STAGES)
        assert {question.sample_key for question in stored(root, QA_CANDIDATES)} == {graphs[0].sample_key}

        computed(write_project(root, sources=SOURCES, author=server.entry(), require_review=False))
    assert [graph.verified_by for graph in stored(root, VERIFIED_GRAPHS)] == ["ana"] + [None] * (
        len(graphs) - 1
    )
    assert "for review" not in messages(root)


def audit(call):
    """It disputes the edges, and needs a repair to cover everything."""
    elements = json.loads(call.text.split("The elements to judge:\n")[1].splitlines()[0])
    verdicts = [
        {"element": e, "reason": "So it looks.", "stance": "disagree" if "→" in e else "agree"}
        for e in elements
    ]
    return json.dumps({"verdicts": verdicts[0 if "earlier_reply" in call.text else 1 :], "missing": []})


@pytest.mark.parametrize("batch", [False, True])
def test_an_auditor_ranks_the_queue_and_verifies_nothing(root, graph, batch):
    with OpenAIServer(audit) as server:
        server.instant_batches = True
        write_project(root, sources=SOURCES, auditor=server.entry(batch=batch))
        rounds = [computed(root) for _ in range(4)]
        assert rounds[-1] == {}
        assert bool(server.jobs) == batch
        assert len(server.calls) <= 2 * len(cleaned_graphs(root))
    [entry] = of(root, REVIEW_QUEUE, graph)
    assert entry.disagreement >= 2 * len(graph.ego_edges) > 0
    assert (entry.verified_by, entry.reasons[0].split()[0]) == (None, "auditor")
    # Upstream's audit prompt allows other effects than its graph prompt does, and holds conflict markers.
    system = server.calls[0].system
    assert all(
        f"- {effect}: from {' or '.join(types)};" in system
        for effect, types in vocabulary()["effect_sources"].items()
    )
    assert not any(mark in system for mark in ("<<<<", "====", "{{"))


def test_an_unusable_audit_is_no_pass(root, graph):
    with OpenAIServer(lambda call: "Looks good to me!") as server:
        write_project(root, sources=SOURCES, auditor=server.entry())
        computed(root)
    assert [(f.element, f.weight) for f in of(root, GRAPH_CHECKS, graph) if f.checker == "auditor"] == [
        ("graph", 1)
    ]
    assert "the audit is unusable" in messages(root, "error")


def reword(call):
    texts = [{"place": stale["place"], "text": "Reworded."} for stale in json.loads(call.text)["stale_texts"]]
    return json.dumps({"texts": [*texts, {"place": "scene_context.environment_conditions", "text": ""}]})


def test_preview_stores_nothing_and_spends_only_when_told_to(root, graph):
    snowy = graph.scene_context.model_dump() | {"environment_conditions": "Snow."}
    cause = next(edge for edge in graph.ego_edges if edge.active)
    dormant = cause.model_dump() | {"active": False, "causal_status": "dormant"}
    write_review(root, "toy", graph, edit={"ego_edges": [dormant], "scene_context": snowy})
    with OpenAIServer(reword) as server:
        write_project(root, sources=SOURCES, alignment=server.entry())
        stamps, dry = parquet_stamps(root), drivebench(root, "preview")
        assert (dry.status, server.calls, parquet_stamps(root)) == (0, [], stamps)
        assert "Cleanup would change nothing" in dry.out
        assert "behavior_explanation" in dry.out
        assert "--spend" in dry.err
        paid = drivebench(root, "preview", "alignment", "--spend", "--json").json
        assert {change["after"] for change in paid if change["changed_by"] != "rules"} == {"Reworded."}
        assert stored(root, ALIGNMENT_CHANGES) == []
        computed(root)
        assert len(server.calls) == 1
    [used] = of(root, VERIFIED_GRAPHS, graph)
    assert (used.ego_edges[0].mechanism, used.scene_context.environment_conditions) == ("Reworded.", "Snow.")
    logged_motion = graph.ego_state.behavior_explanation.partition(". ")[0]
    assert used.ego_state.behavior_explanation.startswith(logged_motion)
    assert {change.changed_by for change in stored(root, ALIGNMENT_CHANGES)} == {"test-model", "rules"}


def test_alignment_can_be_turned_off(root, graph):
    write_review(root, "toy", graph, edit=NO_EDGES)
    computed(write_project(root, sources=SOURCES, alignment="none"))
    assert of(root, VERIFIED_GRAPHS, graph)[0].ego_state == graph.ego_state


def test_a_release_stays_as_published_unless_asked(tmp_path, shared_data):
    sources = {
        "cdb": {
            "kind": "causaldrivebench",
            "path": str(shared_data / "causaldrivebench/sample_data/causal_argoverse2"),
        }
    }
    run_stages(write_project(tmp_path, sources=sources), STAGES)
    [(source, graph)], published = cleaned_graphs(tmp_path), stored(tmp_path, QA)
    assert "vehicle_3" in [node.id for node in graph.nodes]
    write_project(tmp_path, sources=sources, cleanup={"authors": ["release"]})
    changes = drivebench(tmp_path, "preview", "cleanup", "--json").json
    assert ("followers", "vehicle_3") in [(change["changed_by"], change["element"]) for change in changes]
    write_review(
        tmp_path,
        source,
        graph,
        verdict="reject",
        questions=[QuestionVerdict.on(published[0], "reject").model_dump()],
    )
    run_stages(write_project(tmp_path, sources=sources), STAGES)
    assert (stored(tmp_path, VERIFIED_GRAPHS), stored(tmp_path, QA)) == ([], published)
