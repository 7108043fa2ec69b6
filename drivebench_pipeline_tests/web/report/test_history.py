"""The history of runs and the curves over tags, in Chromium."""

import csv
from pathlib import Path
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from drivebench_pipeline_tests.evaluation.scored import HOSTILE_TITLE, sweep_project
from drivebench_pipeline_tests.support.browser import browser_page, visit
from drivebench_pipeline_tests.support.commands import drivebench

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Run 2 adds `ckpt-3` and `ckpt-4`. Run 3 leaves `ckpt-4` partial. Run 4 drops it and changes a key."""
    root = sweep_project(tmp_path_factory.mktemp("history"), n_models=2, is_whole=True)
    sweep_project(root)
    assert drivebench(root, "report", "--no-images", "--out", root / "earlier" / "report").status == 0
    sweep_project(root, n_models=3, is_whole=True, first_key="No")
    assert drivebench(root, "report", "--no-images").status == 0
    with browser_page(width=390) as page:
        faults = []
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        yield page, root
    assert faults == []


def downloaded(page, kind):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"Download {kind}").first.click()
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def test_the_history_keeps_removed_models_and_joins_only_like_with_like(opened):
    page, root = opened
    visit(page, root, "history")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_label("Model").select_option("ckpt-4")
    rows = list(csv.reader(downloaded(page, "CSV").splitlines()))[1:]
    assert [(row[0], row[1], row[-1]) for row in rows] == [
        ("ckpt-4", "4", "removed"), ("ckpt-4 partial", "3", "–"), ("ckpt-4", "2", "new"),
    ]  # fmt: skip
    page.get_by_label("Model").select_option("ckpt-1")
    expect(page.locator("tbody tr").first).to_contain_text("other questions")
    assert (page.locator(".scatter a").count(), page.locator(".scatter .join").count()) == (4, 2)


def test_a_curve_leaves_out_what_is_partial_and_downloads_with_its_lines(opened):
    page, root = opened
    visit(page, root / "earlier", "curves")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    rows = list(csv.reader(downloaded(page, "CSV").splitlines()))
    assert [row[:3] for row in rows[3:]] == [
        [HOSTILE_TITLE, "300", "75.0 %"],
        ["ckpt-4 partial", "400", "100.0 %"],
    ]
    chart = ElementTree.fromstring(downloaded(page, "SVG"))
    lines = chart.findall(".//{*}line")
    assert len(chart.findall(".//{*}circle")) == 3 and len(lines) == 5
    assert all(line.get("stroke").startswith("rgb") for line in lines)
    page.locator(".scatter a").last.click()
    expect(page.locator(".totals")).to_contain_text(f"{HOSTILE_TITLE}: 9 of 12 correct")
