"""What must not drift: the generated dictionary, Dagster's settings, the docs' links."""

import re
from pathlib import Path

import yaml

from drivebench_pipeline.orchestration.instance import INSTANCE_TEMPLATE
from drivebench_pipeline.storage.dictionary import dictionary
from drivebench_pipeline.storage.tables import ALL_TABLES

ROOT = Path(__file__).parents[1]


def test_the_data_dictionary_is_current():
    assert (ROOT / "docs" / "data-dictionary.md").read_text(encoding="utf-8") == dictionary(ALL_TABLES), (
        "run `make dictionary`"
    )


def test_the_checkout_and_projects_configure_dagster_alike():
    checkout = yaml.safe_load((ROOT / "dagster.yaml").read_text())
    del checkout["storage"]
    assert checkout == yaml.safe_load(INSTANCE_TEMPLATE.read_text())


def test_the_readme_lists_every_page_and_no_link_is_broken():
    pages = sorted((ROOT / "docs").glob("*.md"))
    links = {
        page: {
            (page.parent / link).resolve()
            for link in re.findall(r"\]\(([^:)#]+)[)#]", page.read_text("utf-8"))
        }
        for page in [ROOT / "README.md", *pages]
    }
    assert [(page.name, link) for page, found in links.items() for link in found if not link.exists()] == []
    assert {page.resolve() for page in pages} <= links[ROOT / "README.md"]
