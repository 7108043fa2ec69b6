"""The page on driving styles."""

import pytest
from playwright.sync_api import expect

from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.commands import run_pipeline
from drivebench_pipeline_tests.support.drivers import drivers_project, imitations

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.mark.browser
def test_the_score_stands_beside_chance_and_names_stay_text(tmp_path):
    drivers_project(tmp_path, [*imitations(), ({"target_driver": MARKUP}, 1), ({"style": "calm"}, 0.6)])
    run_pipeline(tmp_path)
    index = write_report(Project(tmp_path)).index
    assert not any("asthma" in path.read_text() for path in index.parent.rglob("*.js"))
    with browser_page() as page:
        page.goto(f"{index.as_uri()}#/styles")
        score = page.get_by_role("row", name="against people")
        for text in ("0.86", "0.29", "3 unclassified"):
            expect(score).to_contain_text(text)
        expect(page.get_by_role("row", name="a target driver without logs")).to_contain_text(MARKUP)
        expect(page.get_by_role("row", name="calm mine")).to_contain_text("100.00")
        expect(page.locator(".scatter circle")).to_have_count(6)
        expect(page.locator("img")).to_have_count(0)
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
