from collections import Counter
from pathlib import PurePosixPath

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.config.schema import ReviewTeam
from drivebench_pipeline.construction.verification.review_files import (
    ReviewFile,
    digest,
    file_name,
    read_reviews,
    rejects,
    review_path,
    review_text,
    save_review,
)
from drivebench_pipeline.construction.verification.review_status import (
    agreements,
    assigned_reviewers,
    kappa,
    review_state,
    reviews_fingerprint,
)
from drivebench_pipeline.construction.verification.tables import (
    GraphEdit,
    QuestionVerdict,
    Review,
    changes_between,
    graph_fingerprint,
)
from drivebench_pipeline.domain.questions import Question
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.store import ConflictError
from drivebench_pipeline_tests.construction.verification.street import edge, following, node
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.scripted import KEY

GRAPH = following()
PRESENT, LABELS = graph_fingerprint(GRAPH), ["car_1", "car_4"]
DORMANT = GraphEdit(ego_edges=[edge("car_1", status="dormant")])
REWORDED = GraphEdit(ego_edges=[edge("car_1", mechanism="Other words.")])


def by(name, verdict="accept", /, **fields):
    return ReviewFile(f"{name}.yaml", Review(**{"graph": PRESENT, "verdict": verdict} | fields))


def standing(*files, assigned=()):
    return review_state(GRAPH, LABELS, files, assigned)


@pytest.mark.parametrize(
    ("files", "status", "verified_by", "edited_by", "in_use"),
    [
        ([], "unreviewed", None, None, True),
        ([by("ana", None, note="Later.")], "unreviewed", None, None, True),
        ([by("ana")], "accepted", "ana", None, True),
        ([by("zoe", edit=DORMANT)], "accepted", "zoe", "zoe", True),
        ([by("ben", edit=REWORDED), by("ana")], "accepted", "ana, ben", "ben", True),
        ([by("ana", "reject")], "rejected", None, None, False),
        ([by("ana", edit=DORMANT), by("ben", "needs_review")], "needs_review", None, None, False),
        ([by("ana"), by("ben", "reject")], "disputed", None, None, False),
        ([by("ana"), by("ben", edit=DORMANT)], "disputed", None, None, False),
        ([by("ana", graph="gold")], "unreviewed", None, None, True),
        ([by("ana", graph="gold", edit=DORMANT)], "outdated", None, None, False),
        ([by("ana", "reject", graph="gold")], "outdated", None, None, False),
        ([by("ana", "reject", graph="gold"), by("ben")], "accepted", "ben", None, True),
        ([by("ana"), ReviewFile("ben.yaml", None, "torn")], "damaged", None, None, False),
        ([by("ana", graph=None)], "damaged", None, None, False),
        (
            [by("ana", edit=GraphEdit(ego_edges=[edge("car_1", "GRANTS_PROCEED")]))],
            "damaged",
            None,
            None,
            False,
        ),
        ([by("ana", edit=GraphEdit(nodes=[*GRAPH.nodes, node("car_9")]))], "damaged", None, None, False),
    ],
)
def test_where_reviews_leave_a_sample(files, status, verified_by, edited_by, in_use):
    found = standing(*files)
    assert (found.status, found.verified_by, found.graph.edited_by) == (status, verified_by, edited_by)
    assert (found.graph == GRAPH) == (edited_by is None)
    assert found.is_in_use(needs_acceptance=False) == in_use
    assert found.is_in_use(needs_acceptance=True) == (status == "accepted")


def test_a_moved_stop_line_or_a_new_partner_is_more_than_wording():
    def lit(stop_line_m=10, partners=()):
        light = node("n1", "TRAFFIC_CONTROL", "signal.red", stop_line_m=stop_line_m)
        edges = [edge("car_1", redundant_with=partners), edge("n1", "INHIBITS_PROCEED")]
        return GraphEdit(nodes=[*GRAPH.nodes, light], ego_edges=edges)

    ana = by("ana", edit=lit())
    agreed = standing(ana, by("ben", edit=lit()))
    assert agreed.verified_by == "ana, ben"
    for edit, after in [(lit(25), "25"), (lit(partners=["n1"]), "n1")]:
        found = standing(ana, by("ben", edit=edit))
        assert found.status == "disputed"
        assert reviews_fingerprint(found.opinions) != reviews_fingerprint(agreed.opinions)
        assert [c.after for c in changes_between(*(o.graph for o in found.opinions), "ben")] == [after]


def test_edits_of_different_texts_are_merged_and_of_one_text_disputed():
    def rewriting(name, **texts):
        return by(name, edit=GraphEdit(scene_context=GRAPH.scene_context.model_copy(update=texts)))

    ana = rewriting("ana", road_geometry="A roundabout.")
    found = standing(ana, rewriting("ben", environment_conditions="Rain."), by("cy", edit=REWORDED))
    context = found.graph.scene_context
    assert (context.road_geometry, context.environment_conditions) == ("A roundabout.", "Rain.")
    assert found.graph.ego_edges[0].mechanism == "Other words."
    assert found.verified_by == found.graph.edited_by == "ana, ben, cy"
    assert standing(ana, rewriting("ben", road_geometry="A junction.")).status == "disputed"


def test_opposite_edits_are_not_the_same_outcome():
    def agreed(edit):
        return agreements([(GRAPH, standing(by("ana", edit=DORMANT), by("ben", edit=edit)).opinions)])[0].raw

    assert (agreed(DORMANT), agreed(GraphEdit(ego_edges=[]))) == (1, 0)


def test_a_sample_with_two_reviewers_needs_both():
    first = standing(by("ana"), assigned=["ana", "ben"])
    assert (first.status, first.verified_by) == ("awaits_second", None)
    assert standing(by("ana"), by("ben"), assigned=["ana", "ben"]).verified_by == "ana, ben"


def test_a_settlement_decides_between_the_reviews_that_it_read_and_no_others():
    dispute = [by("ana"), by("ben", "reject")]
    settlement = by(
        "_settlement", by="cy", settles=reviews_fingerprint(standing(*dispute).opinions), edit=DORMANT
    )
    settled = standing(*dispute, settlement)
    assert (settled.verified_by, settled.graph.ego_edges[0].causal_status) == ("cy", "dormant")
    assert [opinion.reviewer for opinion in settled.opinions] == ["ana", "ben"]
    assert standing(by("ana", note="A typo mended."), dispute[1], settlement).status == "accepted"
    reopened = standing(*dispute, by("dee", "needs_review"), settlement)
    assert (reopened.status, reopened.outdated) == ("needs_review", [settlement])


def test_assignment_is_even_and_stable():
    keys = [(f"scene-{n}", "SAMPLED_0") for n in range(1500)]
    three = [assigned_reviewers(ReviewTeam(reviewers=["ana", "ben", "cy"]), key) for key in keys]
    four = [assigned_reviewers(ReviewTeam(reviewers=["dee", "cy", "ben", "ana"]), key) for key in keys]
    assert 250 < sum(len(names) == 2 for names in three) < 350
    assert all(440 < count < 560 for count in Counter(names[0] for names in three).values())
    assert all(old == new for old, new in zip(three, four, strict=True) if "dee" not in new)


def test_agreement():
    textbook = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert kappa(textbook) == pytest.approx(0.4)
    assert kappa([("y", "y")]) is None
    pairs = [
        (by("ana"), by("ben")),
        (by("ana"), by("ben", edit=DORMANT)),
        (by("ana", "reject"), by("ben", "reject")),
    ]
    [found] = agreements((GRAPH, standing(*files).opinions) for files in [*pairs, [by("ana")]])
    assert (found.n_samples, found.raw, found.kappa) == (3, pytest.approx(2 / 3), pytest.approx(0.5))
    assert (found.reviewers, found.n_edges, found.edge_raw) == (("ana", "ben"), 2, 0.5)


def test_a_verdict_follows_its_question_s_content():
    def asked(options, key, text="What holds you back?", question_id="CaI1"):
        fields = {"qa_type": "ladder", "rung": 0, "category": "CaI", "reasoning": "", "author": "x"}
        fields |= {"options": [f"{letter}) {o}" for letter, o in zip("AB", options, strict=True)]}
        fields |= {"answer_format": "mcq", "correct_answer": key, "accepted_answers": [key]}
        return Question(**KEY, question_id=question_id, question=text, **fields)

    first = asked(["Van", "Bus"], "A")
    files = [
        by("ana", questions=[QuestionVerdict.on(first, "reject")]),
        by("ben", questions=[QuestionVerdict.on(first, "accept")]),
    ]
    assert rejects(files, first)
    assert rejects(files, asked(["Bus", "Van"], "B", question_id="CaI7"))
    assert not rejects(files, asked(["Van", "Bus"], "B"))
    assert not rejects(files, asked(["Van", "Tram"], "A"))
    assert not rejects(files, asked(["Van", "Bus"], "A", text="What else?"))
    assert not rejects([*files, by("_settlement", questions=[QuestionVerdict.on(first, "accept")])], first)


@settings(max_examples=100)
@given(*[st.text() | st.sampled_from([".", "..", "../..", "/etc", "a\\..", "_settlement", "é" * 200])] * 2)
def test_no_name_climbs_out_or_takes_another_s_file(one, other):
    parts = PurePosixPath(review_path(one, (one, other), other)).parts
    assert len(parts) == 5
    assert all(part[0] not in "._" and "\\" not in part and len(part.encode()) < 255 for part in parts)
    assert (file_name(one) == file_name(other)) == (one == other)


@settings(max_examples=40)
@given(st.text(max_size=60) | st.sampled_from(["no", "1e3", "a: b", "null", "\r\n", "\x85", "\u2028 "]))
def test_any_note_survives_the_file(note):
    review = Review(graph=PRESENT, verdict="accept", note=note, edit=GraphEdit(ego_edges=[]))
    assert Review(**yaml.safe_load(review_text(review))) == review


DOTTED = ("openscene-2021.06.14.17.26.26_veh-38_027", "SAMPLED_2")


def read(root, data):
    path = write_project(root, sources={}) / review_path("os", DOTTED, "ana")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    for clutter in (".DS_Store", "._ana.yaml", "ana.yaml~", "Thumbs.db"):
        path.with_name(clutter).write_bytes(b"\0")
    [file] = read_reviews(Project(root), "os", DOTTED)
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_hand_written_review_of_a_dotted_scene_is_read(tmp_path, encoding):
    """Upstream's editor refuses OpenScene's keys."""
    text = "verdict: accept\ngraph: g1\nnote: 12\n"
    text += "questions:\n- question: Café?\n  answer: Yes\n  verdict: reject"
    file = read(tmp_path, text.replace("\n", "\r\n").encode(encoding))
    assert file.path == f"reviews/os/{DOTTED[0]}/SAMPLED_2/ana.yaml"
    assert (file.reviewer, file.review.note, file.review.questions[0].answer) == ("ana", "12", "Yes")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"graph: g1\nverdict: acept", "line 2 (verdict): unknown value. Did you mean 'accept'?"),
        (b"verdikt: accept", "line 1 (verdikt): unknown key 'verdikt'. Did you mean 'verdict'?"),
        (b"", "line 1: has no verdict"),
        (b"- accept", "should hold keys with values"),
        (b"format: 0\nverdict: accept", "line 1 (format)"),
        (b"verdict: accept\n<<<<<<< HEAD\nnote: a\n=======", "is not valid YAML"),
        (
            b"verdict: accept\nedit:\n  nodes:\n  - {id: a}",
            "line 4 (edit.nodes.0): the key 'type' is missing",
        ),
        (b'questions: [{question: "\\ud800", answer: x, verdict: reject}]', "line 1"),
        (b"note: \x81\x8d\xfa", "is not text in UTF-8"),
        pytest.param(b"#" * 2**21, "larger than the limit", id="huge"),
    ],
)
def test_a_damaged_review_names_file_place_and_remedy(tmp_path, data, words):
    file = read(tmp_path, data)
    assert file.review is None
    assert file.fault.startswith(file.path)
    assert words in file.fault


_VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.dates() | st.sampled_from(["accept", "", PRESENT, "car_1"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(list(GraphEdit.model_fields)), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(fields=st.dictionaries(st.sampled_from(list(Review.model_fields)), _VALUES, max_size=2))
def test_any_file_is_either_a_review_or_a_named_fault(tmp_path, fields):
    file = read(tmp_path, yaml.safe_dump({"graph": PRESENT, "verdict": "accept"} | fields).encode())
    [checked] = standing(file).files
    assert checked.review or checked.fault.startswith(file.path)


def test_saving_keeps_what_it_replaces_and_refuses_a_lost_update(tmp_path):
    path = review_path("os", DOTTED, "ana")
    save_review(write_project(tmp_path, sources={}), path, Review(graph="g1", verdict="reject"), "")
    first = (tmp_path / path).read_bytes()
    with pytest.raises(ConflictError):
        save_review(tmp_path, path, Review(graph="g1", verdict="accept"), "")
    save_review(tmp_path, path, Review(graph="g2", verdict="accept"), digest(tmp_path / path))
    assert (tmp_path / path).with_name("_history").joinpath("ana.1.yaml").read_bytes() == first
    assert [file.review.graph for file in read_reviews(Project(tmp_path), "os", DOTTED)] == ["g2"]
