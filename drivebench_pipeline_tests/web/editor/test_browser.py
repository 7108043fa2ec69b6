"""The editor in Chromium. Every test also fails on a console error, or on a request to anywhere else."""

import re
from urllib.parse import urlencode

import pytest
import yaml
from playwright.sync_api import expect

from drivebench_pipeline.construction.verification.tables import REVIEWS, VERIFIED_GRAPHS, QuestionVerdict
from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.web.editor.guard import Access
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.built import STAGES
from drivebench_pipeline_tests.support.commands import SOURCES
from drivebench_pipeline_tests.support.editor import opened
from drivebench_pipeline_tests.support.projects import run_stages, stored, write_project
from drivebench_pipeline_tests.support.reviews import write_review
from drivebench_pipeline_tests.web.editor.conftest import serving

pytestmark = pytest.mark.browser
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PRESS_AGAIN_ON_THE_NEXT_SAMPLE = """() => new MutationObserver((_, observer) => {
  observer.disconnect();
  document.querySelector("[data-name=Accept]").click();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
}).observe(document.getElementById("main"), { childList: true })"""


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        page.errors = []
        page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def page(browser, origin):
    browser.errors.clear()
    browser.set_viewport_size({"width": 1440, "height": 900})
    yield browser
    browser.goto("about:blank")
    assert browser.errors == []


def enter(page, origin, graph, name="ana"):
    page.goto(f"{origin}/#/name")
    page.get_by_role("textbox").fill(name)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Review queue")).to_be_visible()
    visit(page, origin, graph)


def visit(page, origin, graph):
    place = {"source": "toy", "scene_id": graph.scene_id, "sample_id": graph.sample_id}
    page.goto(f"{origin}/#/sample?{urlencode(place)}")
    expect(page.get_by_role("heading", level=1)).to_contain_text(graph.sample_id)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def saved(page, status):
    expect(page.get_by_role("status")).to_contain_text(f"· {status}")


def in_use(root, graph):
    run_stages(root, STAGES)
    return next(used for used in stored(root, VERIFIED_GRAPHS) if used.sample_key == graph.sample_key)


def test_an_edge_edited_by_keyboard_changes_that_sample_s_questions_alone(page, origin, root, graph):
    before, index = stored(root, QA), next(n for n, edge in enumerate(graph.ego_edges) if edge.active)
    enter(page, origin, graph)
    press(page, "u")
    expect(page.get_by_role("heading", name="Review queue")).to_be_visible()
    position = [graph.sample_id in text for text in page.locator("a.entry").all_inner_texts()].index(True)
    press(page, *["j"] * (position + 1), "Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text(graph.sample_id)
    press(page, *["]"] * (index + 1))
    expect(page.locator(".opinions")).to_contain_text("Simulator agrees Removing it")
    press(page, "3")
    expect(page.locator(".opinions")).to_contain_text("Simulator disagrees")
    press(page, "Control+z")
    expect(page.locator(".state")).to_contain_text("Nothing changed")
    press(page, "Control+y", "n")
    page.keyboard.type("a fox, 4 a.m.")
    expect(page.locator(".state")).to_contain_text("1 question set")
    press(page, "Escape", "a")
    saved(page, "Verified")

    run_stages(root, STAGES)
    after = stored(root, QA)
    assert {q.sample_key for q in before + after if (q in before) != (q in after)} == {graph.sample_key}
    assert len({question.sample_key for question in before}) > 1
    assert in_use(root, graph).ego_edges[index].causal_status == "dormant"
    assert [review.note for review in stored(root, REVIEWS)] == ["a fox, 4 a.m."]


def test_nodes_and_edges_are_added_changed_and_deleted_under_live_validation(page, origin, root, graph):
    cause, bystander = graph.ego_edges[0].source, graph.distractors[0].id
    enter(page, origin, graph)
    button(page, "Add a signal or sign").click()
    page.get_by_label("Category").fill("signal.green")
    page.get_by_label("Type").select_option("road obstacle")
    expect(page.get_by_label("Broken rules")).to_contain_text("GRANTS_PROCEED cannot come from")
    expect(button(page, "Accept")).to_be_disabled()
    button(page, "Undo").click()
    button(page, "Link to another node").click()
    page.get_by_label("Relation").select_option("confounded by")
    expect(page.get_by_label("Broken rules")).to_contain_text("needs an inferred_cause")
    page.get_by_label("Hidden shared cause").fill("Rush hour")
    button(page, "Add an obstacle").click()
    button(page, "Delete").click()
    page.locator(f'.viewer [data-key="distractor:{bystander}"]').click()
    button(page, "Dormant").click()
    page.get_by_label("Effect").select_option("constrains lateral")
    for edge in graph.ego_edges[1:]:
        page.locator(".item", has_text=f"{edge.source} → ego").last.click()
        button(page, "Delete" if edge.source == cause else "Distractor").click()
    button(page, "Accept").click()
    saved(page, "Verified")
    used = in_use(root, graph)
    assert {(edge.source, edge.effect_type) for edge in used.ego_edges} == {
        (cause, graph.ego_edges[0].effect_type),
        ("n1", "GRANTS_PROCEED"),
        (bystander, "CONSTRAINS_LATERAL"),
    }
    assert [(link.target, link.inferred_cause) for link in used.inter_node_edges] == [("n1", "Rush hour")]
    assert all(edge.mechanism for edge in used.ego_edges)


def test_a_question_is_rejected_without_a_verdict_on_the_graph(page, origin, root, graph):
    enter(page, origin, graph)
    press(page, "q", "]", "-")
    expect(page.locator("img.marked")).not_to_have_js_property("naturalWidth", 0)
    rejected = page.locator(".in-words").inner_text().removeprefix("In words: ")
    assert rejected in [q.question_in_words for q in stored(root, QA) if q.sample_key == graph.sample_key]
    press(page, "Control+s")
    saved(page, "Unreviewed")
    assert in_use(root, graph).verified_by is None
    assert rejected not in [q.question_in_words for q in stored(root, QA) if q.sample_key == graph.sample_key]


def test_markup_in_labels_notes_and_names_stays_text(page, origin, root, graph):
    name = "<b onclick=x()>ana</b>"
    write_review(root, "toy", graph, MARKUP[:40], "needs_review", note=MARKUP)
    enter(page, origin, graph, name)
    page.get_by_label("Settle").uncheck()
    expect(page.locator(".notices")).to_contain_text(MARKUP)
    button(page, "Claims").click()
    button(page, "Add an obstacle").click()
    for field in ("Label", "Category", "Note"):
        page.get_by_label(field, exact=True).fill(MARKUP)
    expect(page.locator(".list")).to_contain_text(MARKUP)
    button(page, "Accept").click()
    saved(page, "Flagged")
    for address, keys, text in [
        ("progress", [], name),
        ("queue?view=all", [], name),
        *[(None, k, MARKUP) for k in "crd"],
    ]:
        page.goto(f"{origin}/#/{address}") if address else visit(page, origin, graph)
        press(page, *keys)
        expect(page.locator(".list" if keys else "main")).to_contain_text(text)
        assert page.locator("body :is(img, script, b)").count() == 0
        assert page.title() != "1"


def test_unsaved_work_survives_leaving_reloading_and_a_conflict(page, origin, root, graph):
    enter(page, origin, graph)
    press(page, "]", "4", "u")
    expect(page.locator("a.entry", has_text="unsaved")).to_contain_text(graph.sample_id)
    visit(page, origin, graph)
    page.reload()
    expect(page.locator(".notices")).to_contain_text("Your unsaved work on this sample has been restored.")
    theirs = write_review(root, "toy", graph, "ana", "reject", note="From another window.")
    press(page, "a")
    expect(page.get_by_role("dialog")).to_contain_text("From another window.")
    assert yaml.safe_load(theirs.read_text())["verdict"] == "reject"
    button(page, "Replace it with mine").click()
    saved(page, "Verified")
    assert graph.ego_edges[0].source in [thing.id for thing in in_use(root, graph).distractors]
    assert "From another window." in theirs.with_name("_history").joinpath("ana.1.yaml").read_text()
    assert ["409" in error for error in page.errors] == [True]
    page.errors.clear()


def test_a_dispute_is_settled_on_a_phone(page, origin, root, graph):
    write_project(root, sources=SOURCES, review={"reviewers": ["ana", "ben"], "overlap": 1})
    write_review(root, "toy", graph, "ana", edit={"ego_edges": []}, note="Nothing holds it.")
    page.set_viewport_size({"width": 390, "height": 844})
    enter(page, origin, graph, "ben")
    press(page, "r")
    expect(page.locator(".list")).to_contain_text("once you have given your verdict")
    button(page, "Accept").click()
    button(page, "Settle it").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    button(page, "Use ana's graph").click()
    button(page, "Accept").click()
    saved(page, "Verified")
    used = in_use(root, graph)
    assert (used.verified_by, used.ego_edges) == ("ben", [])
    assert sorted(review.is_settlement for review in stored(root, REVIEWS)) == [False, False, True]


def test_a_second_press_judges_no_sample_unseen_and_a_verdict_can_be_withdrawn(page, origin, root, graph):
    enter(page, origin, graph)
    press(page, "u")
    button(page, "Start reviewing").click()
    first = page.locator(".heading h1").inner_text()
    page.evaluate(PRESS_AGAIN_ON_THE_NEXT_SAMPLE)
    button(page, "Accept").click()
    expect(page.locator(".heading h1")).not_to_have_text(first)
    expect(button(page, "Accept")).to_be_enabled()
    press(page, "k")
    expect(page.locator(".heading h1")).to_have_text(first)
    [path] = root.glob("reviews/*/*/*/ana.yaml")
    button(page, "Withdraw").click()
    saved(page, "Unreviewed")
    assert [file.relative_to(path.parent).as_posix() for file in root.glob("reviews/**/*.yaml")] == [
        "_history/ana.1.yaml"
    ]


def test_a_switch_of_reviewer_outlasts_a_reload(page, root, graph):
    with serving(root, reviewer="ana") as origin:
        enter(page, origin, graph, "ben")
        page.reload()
        expect(page.locator(".who a")).to_have_text("ben")
        page.goto("about:blank")


def test_a_settlement_is_shown_to_all_and_replaced_only_on_request(page, origin, root, graph):
    own = write_review(root, "toy", graph, "ana", edit={"ego_edges": []})
    write_review(root, "toy", graph, "ben")
    settles = opened(origin, graph)["entry"]["reviews_fingerprint"]
    settlement = write_review(root, "toy", graph, None, by="cy", settles=settles, note="Ben is right.")
    before = settlement.read_text()
    enter(page, origin, graph)
    expect(page.locator(".list")).to_contain_text(f"{graph.ego_edges[0].source} → ego")
    press(page, "q", "]", "-", "a")
    button(page, "Save only my note and questions").click()
    saved(page, "Verified")
    review = yaml.safe_load(own.read_text())
    assert (review["edit"]["ego_edges"], len(review["questions"])) == ([], 1)
    assert settlement.read_text() == before

    enter(page, origin, graph, "dee")
    press(page, "x")
    button(page, "Replace the settlement").click()
    saved(page, "Rejected")
    replaced = yaml.safe_load(settlement.read_text())
    assert (replaced["by"], replaced.get("note")) == ("dee", None)


def test_a_text_edit_is_a_change_and_needs_a_verdict_and_a_label_needs_a_text(page, origin, graph):
    enter(page, origin, graph)
    page.get_by_label("Road").fill("A roundabout.")
    expect(page.locator(".state")).to_contain_text("Valid, with 1 change")
    press(page, "Control+s")
    expect(page.get_by_role("status")).to_contain_text("a changed graph needs a verdict")
    button(page, "Add an obstacle").click()
    page.get_by_label("Label", exact=True).fill(" ")
    expect(page.get_by_label("Broken rules")).to_have_text("n1 needs a label")


def test_a_signal_is_placed_in_the_pictures_and_its_questions_are_foretold(page, origin, root, graph):
    def asked():
        return [QuestionVerdict.on(q, "accept") for q in stored(root, QA) if q.sample_key == graph.sample_key]

    before = asked()
    enter(page, origin, graph)
    button(page, "Add a signal or sign").click()
    expect(page.locator(".instructions")).to_be_in_viewport()
    camera = page.locator(".main image").bounding_box()
    for across, down, act in [(0.5, 0.2, page.mouse.down), (0.6, 0.4, page.mouse.up)]:
        page.mouse.move(camera["x"] + across * camera["width"], camera["y"] + down * camera["height"])
        act()
    expect(page.locator(".main .thing[data-id=n1]")).to_be_visible()
    ego = page.locator(".above .thing.ego").bounding_box()
    page.mouse.click(ego["x"] + ego["width"] / 2, ego["y"] - 3 * ego["height"])
    expect(page.locator(".instructions")).to_contain_text(re.compile("m ahead. The sample would gain"))
    foretold = page.locator(".instructions").inner_text()
    button(page, "Accept").click()
    saved(page, "Verified")

    [signal] = [node for node in in_use(root, graph).nodes if node.id == "n1"]
    box, after = signal.box, asked()
    assert (box.left, box.top, box.right, box.bottom) == pytest.approx((0.5, 0.2, 0.6, 0.4), abs=0.01)
    assert (box.camera, 12 < signal.stop_line_m < 24) == ("cam_front", True)
    n_gained, n_lost = sum(q not in before for q in after), sum(q not in after for q in before)
    assert "n1" in {mark.element for question in stored(root, QA) for mark in question.marks}
    assert re.search(f"gain {n_gained} questions? and lose {n_lost or 'none'}", foretold)


def test_the_token_s_link_opens_the_editor_and_leaves_the_address(page, root, graph):
    with serving(root, Access(token="a-token-of-some-length")) as guarded:
        assert page.request.get(f"{guarded}/api/project").status == 401
        page.goto(f"{guarded}/?token=a-token-of-some-length")
        assert page.url == f"{guarded}/"
        enter(page, guarded, graph)
        press(page, "f")
        saved(page, "Flagged")
        page.goto("about:blank")
