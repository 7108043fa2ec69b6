"""The closed-loop pages, in a project that has nothing else."""

import pytest
from playwright.sync_api import expect

from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import run_pipeline
from drivebench_pipeline_tests.support.projects import write_project
from drivebench_pipeline_tests.support.routes import HIT, record, write_shard, write_suite

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.browser
@pytest.mark.parametrize("width", [1366, 390])
def test_a_number_leads_to_its_runs_and_names_stay_text(tmp_path, width):
    write_suite(tmp_path / "suite.csv", {"1": "Accident", "2": MARKUP, "3": "T_Junction"})
    labels = {"style": "Calm", "simulator": "a toy"}
    runs = [record(1, also=labels), record(2, 50, failure=MARKUP, also=labels, collisions_vehicle=[HIT])]
    write_shard(tmp_path / "mine.json", runs)
    write_shard(tmp_path / "other.json", [record(route) for route in (1, 2, 3)])
    paths = {MARKUP: "mine.json", "other": "other.json"}
    write_project(tmp_path, sources={name: {"kind": "bench2drive", "path": p} for name, p in paths.items()})
    run_pipeline(tmp_path)
    with browser_page(width=width) as page:
        page.goto(write_report(Project(tmp_path)).index.as_uri())
        for text in ("43.33", "65.00", "By style instruction", "at most 43.33", "Driven in a toy", "+56.7"):
            expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == width
        causes = page.locator("section", has_text="Points lost by cause")
        for order in ("descending", "ascending"):
            causes.get_by_role("button", name=MARKUP).click()
            points = [float(text) for text in causes.locator("td.heat").all_inner_texts()]
            assert len(points) > 2 and points == sorted(points, reverse=order == "descending")
        page.get_by_role("row", name=f"unfinished: {MARKUP}").get_by_role("link", name="16.67").click()
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.locator("tbody")).to_contain_text("collisions vehicle (−20.0)")
        page.go_back()
        page.get_by_role("link", name="1 missing").click()
        expect(page.locator("tbody")).to_contain_text("T_Junction")
