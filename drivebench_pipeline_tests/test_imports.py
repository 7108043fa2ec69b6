"""The direction of imports, wherever in a module they stand, and what each layer may import at all."""

import ast
import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "drivebench_pipeline"
LAYERS = [
    "__init__", "__main__", "cli", "api", "definitions",
    "orchestration", "web", "pipeline", "audits", "benchmarks",
    "evaluation", "construction", "models", "pictures", "adaptation", "closed_loop", "rules", "simulation",
    "engine", "sources", "project", "config", "reporting", "storage", "domain", "faults", "files", "errors",
]  # fmt: skip
REGISTRY = "config/sources.py"
"""It names the package of each kind of source, whatever layer that is in."""
PURE = {
    "bisect", "collections", "dataclasses", "datetime", "enum", "functools", "hashlib", "itertools", "json",
    "math", "operator", "re", "statistics", "types", "typing", "numpy", "orjson", "pydantic", "scipy",
}  # fmt: skip
HEAVY = {
    "anthropic", "boto3", "botocore", "dagster", "duckdb", "numpy", "nuscenes", "openai", "PIL", "pyarrow",
    "matplotlib", "scipy", "sklearn", "torch",
}  # fmt: skip
EVERY_HELP = """
import contextlib, io, json, sys
import typer
from drivebench_pipeline.cli.main import app

def helped(command, words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        app([*words, "--help"], standalone_mode=False)
    assert "Usage" in printed.getvalue()
    yield " ".join(words)
    for name, inner in getattr(command, "commands", {}).items():
        yield from helped(inner, [*words, name])

print(json.dumps([list(helped(typer.main.get_command(app), [])), list(sys.modules)]))
"""


def imported(source):
    """Dotted names, with those in functions, under `TYPE_CHECKING`, and in strings for `import_module` or
    `python -m`. A relative import starts with an empty name.
    """
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom):
            origin = "." * node.level + (node.module or "")
            yield from (f"{origin}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.Call) and re.search("import_module$|^__import__$", ast.unparse(node.func)):
            yield from (word.value.split(".") for word in node.args[:1] if isinstance(word, ast.Constant))
        elif isinstance(node, ast.Constant) and re.fullmatch(rf"{PACKAGE.name}(\.\w+)+", str(node.value)):
            yield node.value.split(".")


def layer_of(path):
    return path.parts[0].removesuffix(".py")


@cache
def modules():
    return {path.relative_to(PACKAGE): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


@cache
def imports():
    return [(path, name) for path, source in modules().items() for name in imported(source)]


def breaking(rule):
    return [f"{path}: {'.'.join(name)}" for path, name in imports() if rule(layer_of(path), name)]


@pytest.mark.parametrize(
    "source",
    [
        "def late():\n    import drivebench_pipeline.cli.main",
        "if TYPE_CHECKING:\n    from drivebench_pipeline.cli import main",
        "from drivebench_pipeline import cli",
        "importlib.import_module('drivebench_pipeline.cli')",
        "WORKER = 'drivebench_pipeline.cli.main'",
    ],
)
def test_no_way_of_importing_goes_unseen(source):
    assert {tuple(name[:2]) for name in imported(source)} == {(PACKAGE.name, "cli")}


def test_every_part_of_the_package_has_a_layer():
    assert {layer_of(path) for path in modules()} == set(LAYERS)


def test_the_architecture_page_lists_the_layers_in_order():
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    table = page.partition("## Packages")[2].partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)(?:\.py)?`", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.M)]
    listed = [layer for row in rows for layer in sorted(row, key=LAYERS.index)]
    assert listed == [layer for layer in LAYERS if layer in listed or (PACKAGE / layer).is_dir()]


def test_imports_point_one_way():
    def points_up(layer, name):
        return name[0] == PACKAGE.name and LAYERS.index(name[1]) < LAYERS.index(layer)

    assert [found for found in breaking(points_up) if not found.startswith(f"{REGISTRY}:")] == []
    assert breaking(lambda _, name: name[0] in ("", f"{PACKAGE.name}_tests", "benchmarks")) == []


def test_no_private_name_leaves_its_module():
    assert breaking(lambda _, name: name[0] == PACKAGE.name and re.match("_[^_]", name[-1])) == []


def test_only_orchestration_imports_dagster():
    layers = {layer_of(path) for path, name in imports() if name[0].startswith("dagster")}
    assert layers == {"orchestration", "definitions"}


def test_the_domain_can_do_no_input_or_output():
    def is_impure(layer, name):
        return layer == "domain" and name[0] not in PURE and name[:2] != [PACKAGE.name, "domain"]

    assert breaking(is_impure) == []
    sources = {path: source for path, source in modules().items() if layer_of(path) == "domain"}
    assert [path for path, source in sources.items() if re.search(r"\b(open|print|input)\(", source)] == []


def test_the_faults_need_only_the_standard_library():
    assert breaking(lambda layer, name: layer == "faults" and name[0] not in sys.stdlib_module_names) == []


def test_the_help_of_every_command_imports_nothing_heavy():
    commands, loaded = json.loads(subprocess.check_output([sys.executable, "-c", EVERY_HELP]))
    assert {"", "run", "ui", "audit", "audit questions"} <= set(commands)
    assert HEAVY.intersection(loaded) == set()
