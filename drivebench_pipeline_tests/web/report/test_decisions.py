import pytest
from playwright.sync_api import expect

from drivebench_pipeline.project import Project
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.browser import browser_page
from drivebench_pipeline_tests.support.colt import colt_project
from drivebench_pipeline_tests.support.commands import run_pipeline


@pytest.mark.browser
def test_a_colt_source_has_its_own_page_and_every_other_page_works(tmp_path):
    run_pipeline(colt_project(tmp_path))
    index, errors = write_report(Project(tmp_path)).index.as_uri(), []
    with browser_page() as page:
        page.on("pageerror", errors.append)
        page.goto(f"{index}#/decisions")
        rates = page.locator("section", has_text="Hold and update").locator("tbody tr", has_text="old")
        assert " ".join(rates.inner_text().split()) == "old unread 50.0 % 100.0 % 25.0 % 33.3 %"
        page.get_by_role("link", name="dog", exact=True).click()
        expect(page.get_by_role("heading", name="2 questions")).to_be_visible()
        page.locator("table.list a").first.click()
        expect(page.locator("li.accepted")).to_have_text(
            ["stop+keep_lane correct", "yield+keep_lane correct"]
        )
        expect(page.get_by_alt_text("The front camera")).to_be_visible()
        write_report(Project(tmp_path), images=False)
        page.reload()
        expect(page.locator(".explorer")).to_contain_text("Its picture was left out of this report.")
        for title in page.locator("nav a").all_inner_texts():
            page.locator("nav a", has_text=title).click()
            expect(page).to_have_title(f"{title} · drivebench")
            expect(page.get_by_role("alert")).to_have_count(0)
    assert errors == []
