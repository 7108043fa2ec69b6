"""What must not drift: the direction of imports, the generated dictionary, the docs' links."""

import ast
import re
from pathlib import Path

import yaml

from drivebench_pipeline.orchestration.instance import INSTANCE_TEMPLATE
from drivebench_pipeline.storage.dictionary import dictionary
from drivebench_pipeline.storage.tables import ALL_TABLES

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "drivebench_pipeline"
LAYERS = [
    "__main__", "cli", "definitions", "orchestration", "web", "pipeline", "audits", "evaluation",
    "construction", "pictures", "models", "adaptation", "closed_loop", "rules", "simulation", "engine",
    "sources", "project", "config", "storage", "domain", "faults", "files", "errors",
]  # fmt: skip


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
            if isinstance(node, ast.ImportFrom):
                yield from ((path, layer, f"{node.module}.{alias.name}".split(".")) for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from ((path, layer, alias.name.split(".")) for alias in node.names)


def test_imports_point_one_way():
    upward = [
        (path.name, module)
        for path, layer, module in imports()
        if module[0] == PACKAGE.name and LAYERS.index(module[1]) < LAYERS.index(layer)
    ]
    assert upward == []


def test_only_orchestration_imports_dagster():
    assert {layer for _, layer, module in imports() if module[0] == "dagster"} == {
        "orchestration",
        "definitions",
    }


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
