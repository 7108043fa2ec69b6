"""The manual's commands, configuration, queries and links are those of today's product."""

import re
from pathlib import Path

import pytest
import typer
import yaml

from drivebench_pipeline.cli.main import app
from drivebench_pipeline.config.schema import Config, load_config
from drivebench_pipeline.pipeline.sql import query
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.projects import write_project

ROOT = Path(__file__).parents[1]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
MANUAL = "\n".join(PAGES.values())
COMMANDS = typer.main.get_command(app).commands
KEYS = {field.alias or name for name, field in Config.model_fields.items()}


def found(pattern):
    """Each match, as a case that is named after its page."""
    cases = [
        pytest.param(text, id=page.name)
        for page, whole in PAGES.items()
        for text in re.findall(pattern, whole, re.MULTILINE | re.DOTALL)
    ]
    assert cases
    return cases


def parameters_of(command):
    """With those of its subcommands."""
    yield from command.params
    for subcommand in getattr(command, "commands", {}).values():
        yield from parameters_of(subcommand)


def options_of(command):
    return {flag for parameter in parameters_of(command) for flag in parameter.opts}


def keys_in(schema):
    models = [schema, *schema.get("$defs", {}).values()]
    return {key for model in models for key in model.get("properties", ())}


@pytest.mark.parametrize("line", found(r"(?:^|`)drivebench ([a-z][^`\n#\"]*)(?=[`#\"]|(?<![.,])$)"))
def test_each_command_shown_exists_with_its_options(line):
    name, flags = line.split()[0], set(re.findall(r"(?<!\S)--[a-z-]+", line))
    if name in COMMANDS or flags or len(line.split()) < 3:  # Else it is a sentence.
        assert flags <= options_of(COMMANDS[name]) | {"--help"}


def test_each_command_is_listed():
    table = PAGES[ROOT / "docs" / "reference" / "commands.md"].partition("\n## ")[0]
    assert COMMANDS.keys() - set(re.findall(r"`([a-z]+)`", table)) == set()


def test_each_option_and_argument_is_explained_in_its_help():
    parameters = [(name, found) for name, command in COMMANDS.items() for found in parameters_of(command)]
    assert [(name, *found.opts) for name, found in parameters if not found.help] == []


def test_each_key_of_the_configuration_is_mentioned():
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", MANUAL, re.DOTALL))
    assert keys_in(Config.model_json_schema()) - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("text", found(rf"^```yaml\n((?:{'|'.join(sorted(KEYS))}):.*?)^```"))
def test_each_configuration_shown_is_valid(text, tmp_path):
    config = load_config(tmp_path, text if "sources" in yaml.safe_load(text) else f"{text}sources: {{}}")
    assert len(config.model_fields_set) == len({"sources", *yaml.safe_load(text)})


@pytest.mark.parametrize("sql", found(r"^```sql\n(.*?)^```") + found(r'^drivebench sql [^"\n]*"(.*?)"'))
def test_each_query_shown_runs(sql, tmp_path):
    assert query(Project(write_project(tmp_path, sources={})).lake, sql).columns


@pytest.mark.parametrize("name", found(r"python (?:-m )?(benchmarks[./]\w+)"))
def test_each_script_named_exists(name):
    assert (ROOT / f"{name.replace('.', '/')}.py").is_file()


def headings_of(page):
    titles = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


def links_of(page):
    for path, heading in re.findall(r"\]\(([^:)#]*)(?:#([^)]+))?\)", PAGES[page]):
        yield (page.parent / path).resolve() if path else page, heading


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_link_is_broken(page):
    broken = [
        (target.name, heading)
        for target, heading in links_of(page)
        if not target.exists() or (heading and heading not in headings_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert PAGES.keys() - {target for target, _ in links_of(ROOT / "README.md")} == {ROOT / "README.md"}
