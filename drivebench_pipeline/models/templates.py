"""Prompts as Jinja templates. They run in a sandbox, and the values put into them are never templates."""

import traceback
from typing import TYPE_CHECKING

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text
from drivebench_pipeline.project import Project

if TYPE_CHECKING:
    from jinja2 import Template

_TEMPLATE_FILENAME = "<template>"  # What Jinja calls a template made from a string, in tracebacks.


def render(project: Project, name: str, **values: object) -> str:
    """`prompts/<name>.md` with these values filled in."""
    template = project.once(("template", name), lambda: _compile(project, name))
    try:
        return template.render(values).strip()
    except Exception as error:  # A template is the user's code, and may fail in any way.
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == _TEMPLATE_FILENAME]
        where = _place(project, name, lines[-1] if lines and lines[-1] else 1)
        raise InputError(
            where, f"cannot be filled in ({error})", f"It may use: {', '.join(values)}."
        ) from None


def _compile(project: Project, name: str) -> "Template":
    from jinja2 import StrictUndefined, TemplateSyntaxError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    try:
        return environment.from_string(project.prompt(name))
    except TemplateSyntaxError as error:
        remedy = "Correct it, or delete the file to use the packaged prompt."
        problem = f"is not a valid template ({error.message})"
        raise InputError(_place(project, name, error.lineno), problem, remedy) from None


def _place(project: Project, name: str, line: int) -> str:
    """A prompt is used without its leading blank lines, which the file's line numbers include."""
    path = project.prompt_path(name)
    text = read_text(path)
    blank_lines = text.removesuffix(text.lstrip()).count("\n")
    return f"{path}, line {line + blank_lines}"
