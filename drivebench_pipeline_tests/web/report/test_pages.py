"""The report in Chromium, opened from disk. Any console error, dialog or outside request fails a test."""

import csv
import json
import os
import re
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline_tests.evaluation.scored import correlated_project, reply, score
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.browser import browser_page, follow, visit
from drivebench_pipeline_tests.support.commands import drivebench, run_pipeline, sql, synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages, write_project
from drivebench_pipeline_tests.support.tiny_benchmark import GRAPH_WITH_A_VAN, SAMPLE, SCENE
from drivebench_pipeline_tests.web.report.conftest import MARKUP, MODEL, write_release

pytestmark = pytest.mark.browser
PAGES = (
    "leaderboard",
    "breakdowns",
    "compare",
    "trajectories",
    "reasoning",
    "benchmark",
    "questions",
    "scenes",
)


@pytest.fixture(scope="module")
def chromium():
    with browser_page() as page:
        yield page


@pytest.fixture
def page(chromium):
    page, faults = chromium, []
    listeners = {
        "console": lambda message: faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "dialog": lambda dialog: (faults.append("a dialog opened"), dialog.dismiss()),
    }
    for event, listener in listeners.items():
        page.on(event, listener)
    page.set_viewport_size({"width": 1366, "height": 800})
    page.goto("about:blank")
    yield page
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert faults == []


def links(page, selector):
    script = "all => all.map(a => [a.getAttribute('href'), a.innerText, a.title])"
    return page.eval_on_selector_all(selector, script)


def test_from_the_leaderboard_to_a_response_and_its_lineage(page, reported):
    visit(page, reported, "leaderboard", source="cdb")
    expect(page.locator(".findings")).to_contain_text(f"{MODEL} beats every blind baseline")
    expect(page.locator(".findings .bad")).to_contain_text(
        re.compile("__proto__.* not beat a blind baseline")
    )
    expect(page.locator(".findings")).to_contain_text("failing has partial results, which are not ranked")
    expect(page.locator(".leaderboard")).to_contain_text("cannot be told apart")
    page.get_by_role("row").filter(has_text=MODEL).get_by_role("link").first.click()
    expect(page.locator(".totals")).to_contain_text(f"{MODEL}: 36 of 36 correct")
    page.get_by_role("link", name=f"Brake in 3 {MARKUP}").click()
    expect(page.locator("h1")).to_have_text("nuscenes-scene-0003 · SAMPLED_0")
    expect(page.locator(".response")).to_have_text(f"{MARKUP}\nAnswer: No")
    expect(page.locator(".reading")).to_contain_text("Read as ✓ No")
    expect(page.locator(".judgement").filter(has_text="rubric")).to_contain_text(f"Fair {MARKUP}")
    page.get_by_text("Where this score comes from").click()
    expect(page.locator(".lineage")).to_contain_text("100 + 10 tokens · $0.0090")
    page.locator(".node.active").hover()
    expect(page.locator(".detail")).to_contain_text(MARKUP)
    page.get_by_role("button", name="__proto__").click()
    expect(page.locator(".response")).to_have_text("Answer: No")
    page.go_back()
    expect(page.locator(".totals")).to_contain_text("36 of 36")


def test_the_questions_behind_a_number_add_up_to_it(page, reported):
    def listed(href):
        follow(page, reported, href)
        return page.locator(".totals").inner_text()

    visit(page, reported, "breakdowns", source="cdb")
    cells, bars = links(page, ".heat a"), links(page, ".stacked a")
    assert len(cells) > 20 and len(bars) > 10
    for href, _, title in cells[::3]:
        assert f": {title.partition(';')[0]} correct" in listed(href)
    for href, _, title in bars[::2]:
        assert listed(href).startswith(re.search(r": (\d+) ", title)[1] + " question")
    visit(page, reported, "leaderboard", source="cdb")
    counts = [(href, text) for href, text, _ in links(page, ".leaderboard p a") if "request" not in text]
    for href, text in counts:
        assert listed(href).startswith(f"{text.split()[0]} question")
    assert sorted(text for _, text in counts if " " in text) == ["1 failed", "1 unread", "1 unread"]

    visit(page, reported, "compare", source="cdb", model=MODEL, versus="__proto__")
    expect(page.locator(".notice").first).to_contain_text(f"{MODEL} is significantly better than __proto__")
    tiles = links(page, "a.tile")
    assert [text.split()[0] for _, text, _ in tiles] == ["16", "20", "0", "0", "20"]
    assert all(listed(href).startswith(f"{text.split()[0]} question") for href, text, _ in tiles)

    visit(page, reported, "reasoning", source="cdb")
    expect(page.locator("h2")).to_have_text(["Judged by rubric", "Judged by rules"])
    href, mean, _ = links(page, ".judged strong a")[0]
    stored = f"FROM judged_scores WHERE judge = 'rubric' AND model = '{MODEL}' AND dimension LIKE 'answer%'"
    assert mean == f"{sql(reported, f'SELECT avg(score) {stored}')[0][0]:.2f}"
    assert f"Mean score {mean}" in listed(href)

    visit(page, reported, "trajectories", source="toy")
    for href, text, _ in links(page, ".leaderboard strong a"):
        assert f"Penalised ADE {text}" in listed(href)


@pytest.mark.parametrize("name", ["leaderboard", "breakdowns", "compare", "trajectories", "reasoning"])
def test_every_figure_in_a_table_is_a_link(page, reported, name):
    script = """cells => cells.map(cell => {
        const rest = cell.cloneNode(true);
        rest.querySelectorAll("a, .model, .visually-hidden").forEach(part => part.remove());
        return rest.textContent;
    })"""
    visit(page, reported, name, source="toy" if name == "trajectories" else "cdb")
    rests = page.eval_on_selector_all("td:not(:first-child)", script)
    assert rests and [rest for rest in rests if re.search(r"\d", rest)] == []


def test_coverage_checks_and_problems_lead_to_what_they_count(page, reported, tmp_path):
    visit(page, reported, "benchmark", source="cdb")
    page.locator(".checks tr", has_text="longest option").get_by_role("link", name="12", exact=True).click()
    expect(page.locator(".totals h2")).to_have_text("12 questions")
    page.go_back()
    page.locator(".problems").get_by_role("link", name="failing").first.click()
    expect(page.locator(".answer")).to_contain_text("The request failed")

    run_pipeline(synthetic_project(tmp_path, (5, 11), selection={"budget": 2}))
    drivebench(tmp_path, "report")
    visit(page, tmp_path, "benchmark")
    counts = [(href, text) for href, text, _ in links(page, "a[href*=facet]") if text.isdigit()]
    assert len(counts) == 2 * len(sql(tmp_path, "FROM selection_coverage")) > 0
    for href, text in counts:
        follow(page, tmp_path, href)
        assert page.locator(".scene").count() == int(text), href


def test_back_returns_to_the_same_place_in_a_list(page, reported):
    visit(page, reported, "questions", source="cdb")
    link = page.locator(".question > a").last
    link.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    link.click()
    expect(page.locator(".explorer")).to_be_in_viewport()
    page.go_back()
    expect(link).to_be_in_viewport()
    assert page.evaluate("scrollY") == top > 0


def test_a_long_name_leaves_room_for_the_figures(page, reported):
    for width, name in [(1366, "compare"), (375, "compare"), (375, "breakdowns")]:
        page.set_viewport_size({"width": width, "height": 800})
        visit(page, reported, name, source="cdb")
        page.eval_on_selector_all(".model span, th.name", "all => all.map(e => e.append('m'.repeat(40)))")
        cell = page.locator("td.heat").first.bounding_box()
        card = page.locator(".scroll").first.bounding_box()
        assert cell["x"] + cell["width"] <= card["x"] + card["width"] + 1, (width, name)


def test_choosing_a_road_user_turns_to_a_camera_that_shows_it(page, reported):
    for scene, sample in sql(reported, "SELECT scene_id, sample_id FROM records WHERE source = 'toy'"):
        visit(page, reported, "sample", source="toy", scene=scene, sample=sample)
        ids = "all => all.map(thing => thing.dataset.id)"
        boxed, in_front = (set(page.eval_on_selector_all(f"{s} .thing", ids)) for s in (".strip", ".main"))
        if aside := (boxed - in_front) & set(page.eval_on_selector_all(".chip", ids)):
            page.locator(f".chip[data-id={min(aside)}]").click()
            expect(page.locator(".main .thing.lit")).to_have_attribute("data-id", min(aside))
            return
    raise AssertionError("every distractor is in the front camera")


def test_the_counts_follow_the_upstream_protocol_too(page, reported, tmp_path):
    root = shutil.copytree(reported, tmp_path / "copy")
    with (root / "drivebench.yaml").open("a") as config:
        config.write("scoring: {protocol: upstream}\n")
    run_pipeline(root, may_request=False)
    drivebench(root, "report", "--no-images")
    stored = "SELECT model, dimension, value, n_correct, n FROM breakdowns WHERE model = '__proto__'"
    for model, dimension, value, n_correct, n in sql(root, stored):
        visit(page, root, "questions", source="cdb", model=model, **{dimension: value or "(none)"})
        expect(page.locator(".totals")).to_contain_text(f"{model}: {n_correct} of {n} correct")


def test_filters_and_search_live_in_the_url(page, reported):
    visit(page, reported, "questions", source="cdb")
    page.get_by_label("Model").select_option("__proto__")
    page.get_by_label("Outcome").select_option("wrong")
    page.get_by_label("Search").press_sequentially("slow 11")
    expect(page.locator(".totals h2")).to_have_text("1 question")
    page.reload()
    expect(page.locator(".list tbody tr")).to_have_text([re.compile(r"Slow in 11\?.*✗ No")])
    expect(page.get_by_label("Search")).to_have_value("slow 11")


def test_the_viewer_follows_the_keyboard_the_time_and_the_question(page, reported):
    ((scene, sample, node),) = sql(
        reported,
        "SELECT scene_id, sample_id, node_id FROM ego_edges WHERE source = 'toy' AND active LIMIT 1",
    )
    visit(page, reported, "sample", source="toy", scene=scene, sample=sample)
    image, ego = page.locator(".main image"), page.locator(".above .thing.ego")
    now = image.get_attribute("href"), ego.get_attribute("transform")
    assert (reported / "report" / now[0]).is_file()
    page.get_by_role("slider").focus()
    page.keyboard.press("ArrowLeft")
    expect(page.locator(".clock")).to_have_text("−0.5 s")
    assert image.get_attribute("href") != now[0] and ego.get_attribute("transform") != now[1]
    for _ in range(3):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.dataset.key") == f"node:{node}":
            break
    for picture in (".main", ".above", ".strip [aria-pressed=true]"):
        expect(page.locator(f"{picture} .thing.lit.active")).to_have_attribute("data-id", node)
    page.keyboard.press("Enter")
    page.get_by_role("slider").focus()
    expect(page.locator(".above .thing.lit")).to_have_count(1)
    page.keyboard.press("Escape")
    expect(page.locator(".thing.lit")).to_have_count(0)

    page.locator(".node.ego").focus()
    page.locator(f".above .thing[data-id={node}]").click()
    expect(page.locator(f".node[data-id={node}]")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Escape")
    expect(page.locator(f".node[data-id={node}]")).to_have_attribute("aria-pressed", "false")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".clock")).to_have_text("+4.0 s")
    page.get_by_role("slider").fill("0")

    page.get_by_role("button", name="Where does the ego drive").press("Enter")
    expect(page.locator(".above .path")).to_have_class(["path logged", "path predicted"])
    assert page.locator(".main .path.predicted").get_attribute("d")


def test_a_question_shows_its_intervention_and_three_paths(page, reported):
    query = "SELECT scene_id, sample_id, question_id, intervention FROM cf_trajectories WHERE source = 'toy'"
    scene, sample, question, change = sql(reported, query)[0]
    visit(
        page,
        reported,
        "sample",
        source="toy",
        scene=scene,
        sample=sample,
        question=question,
        model="constant_velocity",
    )
    expect(page.locator(".intervention")).to_contain_text(change["operation_detail"])
    for picture in (".above", ".progress"):
        expect(page.locator(f"{picture} .path")).to_have_class(
            ["path logged", "path counterfactual", "path predicted"]
        )
    expect(page.locator(".above .thing.target").first).to_have_attribute(
        "data-id", change["simulated"]["labels"][0]
    )


def test_the_keyboard_alone_reaches_a_scene(page, reported):
    def tab_to(pattern):
        for _ in range(40):
            page.keyboard.press("Tab")
            if re.search(pattern, page.evaluate("document.activeElement.getAttribute('href') ?? ''")):
                return page.keyboard.press("Enter")
        raise AssertionError(f"no link like {pattern} within reach")

    visit(page, reported, "leaderboard", source="cdb")
    tab_to("questions.*model=")
    expect(page.locator("h1")).to_have_text("Questions")
    tab_to("#/sample")
    expect(page.get_by_label("Scene viewer")).to_be_visible()


@pytest.mark.parametrize("width", [1366, 375])
def test_every_page_fits_and_keeps_markup_as_text(page, reported, width):
    page.set_viewport_size({"width": width, "height": 800})
    for source in ("cdb", "toy"):
        scene, sample = sql(reported, f"SELECT scene_id, sample_id FROM qa WHERE source = '{source}'")[0]
        for name in (*PAGES, "paths", "dropped", "sample"):
            visit(page, reported, name, source=source, scene=scene, sample=sample)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, name
            assert page.locator("[onerror], main script").count() == 0
            assert not re.search(
                r'(?<!": )\b(undefined|NaN|null|false)\b|\[object', page.locator("main").inner_text()
            ), name


def test_a_mistyped_url_shows_a_page(page, reported):
    for name in (*PAGES, "paths", "sample", "nowhere"):
        visit(page, reported, name, source="cdb", model=MARKUP, judge="x", outcome="constructor", page="-3")
        expect(page.locator("h1")).to_have_text(f"No model called {MARKUP} is scored on cdb")
        visit(page, reported, name, source="cdb", judge="x", outcome="constructor", page="-3")
    visit(page, reported, "leaderboard", source=MARKUP)
    expect(page.locator("h1")).to_have_text("This report has no such source")


def test_the_first_page_loads_summaries_alone(page, reported):
    loaded = []
    page.on("request", note := lambda request: loaded.append(Path(unquote(urlsplit(request.url).path)).name))
    visit(page, reported, "leaderboard")
    page.remove_listener("request", note)
    assert sorted(re.sub(r"\.\w{12}\.", ".", name) for name in loaded) == [
        "index.html",
        "index.js",
        "report.css",
        "report.js",
        "summary.js",
    ]


@pytest.mark.parametrize("only_records", [True, False])
def test_an_unfinished_project_has_every_page_and_no_rank(page, tmp_path, only_records):
    write_release(tmp_path / "causal_nuscenes", n_scenes=4)
    write_project(tmp_path, sources={"cdb": {"kind": "causaldrivebench", "path": "causal_nuscenes"}})
    run_stages(tmp_path, STAGES[:1]) if only_records else run_pipeline(tmp_path, limit=2)
    assert "partial" in drivebench(tmp_path, "report").err
    for name in ("sample", *reversed(PAGES)):
        visit(page, tmp_path, name, scene="nuscenes-scene-0000", sample="SAMPLED_0")
    expected = "No scores yet" if only_records else "have partial results, which are not ranked"
    expect(page.locator("main")).to_contain_text(expected)
    assert set(page.locator("td.rank").all_inner_texts()) <= {"–"}


def test_the_first_page_says_if_the_benchmark_is_incomplete(page, reported, tmp_path):
    write_release(tmp_path / "causal_nuscenes", n_scenes=2)
    min(tmp_path.glob("causal_nuscenes/*/*/qa/*.json")).write_text("{")
    run_pipeline(
        write_project(tmp_path, sources={"cdb": {"kind": "causaldrivebench", "path": "causal_nuscenes"}})
    )
    drivebench(tmp_path, "report")
    visit(page, tmp_path, "leaderboard")
    expect(page.locator(".findings")).to_contain_text("The benchmark is incomplete after 1 error in")
    visit(page, reported, "leaderboard")
    expect(page.locator(".findings")).not_to_contain_text("incomplete")


class Caching(SimpleHTTPRequestHandler):
    """As static hosts do, it lets a browser keep every file for a while."""

    def end_headers(self):
        self.send_header("Cache-Control", "max-age=600")
        super().end_headers()

    def log_message(self, *_):
        pass


def test_a_returning_visitor_gets_one_edition_and_the_new_one_after_a_reload(page, tmp_path):
    def publish(n_scenes):
        write_release(tmp_path / "causal_nuscenes", n_scenes)
        run_pipeline(tmp_path)
        drivebench(tmp_path, "report")
        os.utime(tmp_path / "report" / "index.html", (n_scenes * 100, n_scenes * 100))

    write_project(tmp_path, sources={"cdb": {"kind": "causaldrivebench", "path": "causal_nuscenes"}})
    publish(1)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Caching, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/report/#/questions")
        expect(page.locator(".totals h2")).to_have_text("3 questions")
        publish(2)
        page.reload()
        expect(page.locator(".totals h2")).to_have_text("6 questions")
        page.get_by_role("link", name="Benchmark").click()
        expect(page.locator(".tile strong").first).to_have_text("6")
        page.goto("about:blank")
        server.shutdown()


def test_the_filters_find_where_two_models_disagree_and_any_model_s_judged_answers(page, reported):
    visit(page, reported, "questions", source="cdb", model=MODEL)
    page.get_by_label("Against").select_option("__proto__")
    page.get_by_label("Their answers").select_option("differ")
    expect(page.locator(".totals h2")).to_have_text("20 questions")
    expect(page.locator(".list tbody tr").first).to_contain_text("CR: without the cause")

    visit(page, reported, "reasoning", source="cdb")
    page.locator(".stacked a").first.click()
    n_of_one_model = int(page.locator(".totals h2").inner_text().split()[0])
    page.get_by_label("Model").select_option("All")
    assert int(page.locator(".totals h2").inner_text().split()[0]) >= n_of_one_model > 0


def test_tables_and_charts_download_whole_and_text_stays_text(page, reported):
    def downloaded(name):
        with page.expect_download() as download:
            page.get_by_role("button", name=name).first.click()
        return Path(download.value.path()).read_text(encoding="utf-8-sig")

    visit(page, reported, "leaderboard", source="cdb")
    expect(page.locator("main")).to_contain_text("always “No” or always “A”")
    page.eval_on_selector(".leaderboard .model span", "name => name.textContent = '=1+1'")
    assert [row[1] for row in csv.reader(downloaded("Download CSV").splitlines())][:2] == ["Model", "'=1+1"]
    visit(page, reported, "paths", source="toy")
    assert len(downloaded("Download CSV").splitlines()) - 1 == int(page.inner_text(".totals h2").split()[0])
    visit(page, reported, "trajectories", source="toy")
    dots = ElementTree.fromstring(downloaded("Download SVG")).findall(".//{*}circle")
    assert len(dots) == page.locator(".scatter").first.locator("circle").count() > 0
    assert all(dot.get("fill") for dot in dots)


def test_every_tab_is_in_sight_on_a_small_laptop(page, reported):
    page.set_viewport_size({"width": 1280, "height": 720})
    visit(page, reported, "leaderboard")
    page.eval_on_selector("nav", "nav => nav.append(...[...nav.children].map(tab => tab.cloneNode(true)))")
    assert page.eval_on_selector("nav", "nav => nav.scrollWidth <= nav.clientWidth")


@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
def test_the_first_screen_holds_the_question_its_picture_the_key_and_the_response(page, reported, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    for scene, sample, question, rung in sql(
        reported,
        "SELECT DISTINCT ON (rung) scene_id, sample_id, question_id, rung FROM qa WHERE source = 'toy'",
    ):
        visit(page, reported, "sample", source="toy", scene=scene, sample=sample, question=question)
        expect(page.locator("figure img")).not_to_have_js_property("naturalWidth", 0)
        for part in (".explorer h2", "figure img", ".accepted", ".response"):
            expect(page.locator(part).first).to_be_in_viewport(ratio=0.9)
        if rung < 2:
            expect(page.locator("main")).not_to_contain_text("Intervention:")


def test_it_works_from_a_web_server(page, reported):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Caching, directory=reported)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{server.server_port}/report/#/scenes?source=toy")
        expect(page.locator(".scene img").first).not_to_have_js_property("naturalWidth", 0)
        page.locator(".scene").first.click()
        expect(page.get_by_label("Scene viewer")).to_be_visible()
        page.wait_for_load_state("networkidle")
        page.goto("about:blank")
        server.shutdown()


def test_an_empty_project_says_what_to_do(page, tmp_path):
    assert drivebench(write_project(tmp_path, sources={}), "report").status == 0
    visit(page, tmp_path, "leaderboard")
    expect(page.locator("h1")).to_have_text("Nothing to report yet")


def test_marks_of_an_earlier_response_are_labelled_partial(page, tmp_path):
    tiny_benchmark.write_sample(tmp_path, images=False)
    (tmp_path / "bench" / SCENE / SAMPLE / "graph.json").write_text(GRAPH_WITH_A_VAN)
    root = score(tmp_path, {model: [reply("DQ1", "No, the van does not matter.")] for model in "mn"})

    def labels():
        drivebench(root, "report", "--no-images")
        page.goto("about:blank")
        visit(page, root, "reasoning")
        models = [name.split()[0] for name in page.locator(".model:has(.warn)").all_inner_texts()]
        follow(page, root, links(page, "tr:has(.model :text-is('m')) .judged strong a")[0][0])
        mean = page.locator(".totals").inner_text()
        visit(page, root, "sample", scene=SCENE, sample=SAMPLE, question="DQ1", model="m")
        return models, "partial" in mean.lower(), "partial" in page.inner_text(".judgement h3").lower()

    (root / "0.jsonl").write_text(json.dumps(reply("DQ1", "No")))
    assert drivebench(root, "run", "--until", "leaderboard").status == 0
    assert labels() == (["m"], True, True)
    run_pipeline(root)
    assert labels() == ([], False, False)


def test_correlations_gone_stale_are_labelled_partial(page, tmp_path):
    root = correlated_project(tmp_path)
    (root / "0.jsonl").write_text(json.dumps(reply("Q1", "No")))
    drivebench(root, "report", "--no-images")
    visit(page, root, "trajectories", model="m")
    figures = page.locator("p:has(a)", has_text="Pearson")
    expect(figures).to_have_count(2)
    assert figures.filter(has_text="partial").count() == 2
