"""The words that ask for a CoLT-Drive decision. Published scores need upstream's exact bytes."""

import ast
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from drivebench_pipeline.benchmarks.colt import ColtEntry
from drivebench_pipeline.domain.decisions import PromptVariant
from drivebench_pipeline.domain.tasks import Observation, Query
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.files import read_text, read_verbatim
from drivebench_pipeline.models.presets import Preset, View
from drivebench_pipeline.models.prompting import Prompter, Wording
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import MAX_PROMPT_BYTES, Project, ProjectReader, service

OFFICIAL_SHA256 = {
    "system": "a1ad301507505d7b2bb27006f028a6a3d20c66efd7edfdfaceea762b0df9914a",
    "base": "1c93fe39d3fced3c1f54bc18a7fa0f6e28dbc41891f5092b63ef4b411714cac3",
    "complex": "05173c8e8e5595b2d73084103e63ca3cf6bf2f3e755dcdef6dbc454bfabad498",
}
_OURS = {"system": "colt_system", "base": "colt_base", "complex": "colt_structured"}
DECISION_PROMPTS = tuple(_OURS.values())


@dataclass(frozen=True)
class DecisionPrompt:
    """The system message and the template that ask for a decision."""

    variant: PromptVariant
    system: str
    template: str

    def text(self, context: str) -> str:
        """The user's turn, which follows the picture."""
        return f"{context}\n\n{self.template}"


class DecisionPrompter(Prompter):
    """Sends the one picture without a caption, then the sample's context and the template, as upstream."""

    def __init__(self, project: ProjectReader, preset: Preset, entry: ColtEntry) -> None:
        front = [View(cameras=["cam_front"], times=["Tp0p0"])]
        super().__init__(project, preset.model_copy(update={"images": preset.images and front}))
        self._prompt = decision_prompt(project, entry)

    def texts(self, own_prompts: Sequence[str]) -> object:
        return self._prompt

    def system(self) -> str:
        return self._prompt.system

    def shared(self, pictures: tuple[Picture, ...], observation: Observation) -> tuple[str | Picture, ...]:
        return pictures

    def wording(self, observation: Observation, query: Query, preamble: str | None) -> Wording:
        return Wording(
            self._prompt.text(query.spatial_context or ""),
            shows_command=True,
            expected_output_tokens=300,
            fault="the sample has no usable prompt.txt" if query.spatial_context is None else None,
        )


def sha256(text: str) -> str:
    """Hash a text as the published hashes were made."""
    return hashlib.sha256(text.encode()).hexdigest()


def official_name(text: str) -> str | None:
    """Which of upstream's prompts a text is, if any."""
    return next((name for name, digest in OFFICIAL_SHA256.items() if digest == sha256(text)), None)


def decision_prompt(project: ProjectReader, entry: ColtEntry) -> DecisionPrompt:
    """The entry's prompt. A `prompts.py` serves both texts, and an official template tells its variant."""
    variant: PromptVariant = "base" if entry.prompt == "base" else "complex"

    def text(part: str, file: str | None) -> str:
        return project.prompt(_OURS[part]) if file is None else _text_in(project, file, part)

    template = text(variant, entry.prompt_file)
    if not template.strip():
        where = project.path(entry.prompt_file) if entry.prompt_file else project.prompt_path(_OURS[variant])
        raise InputError(where, "holds an empty prompt", "Write one, or do without the file.")
    if (official := official_name(template)) in {"base", "complex"}:
        variant = "base" if official == "base" else "complex"
    system_file = entry.system_file or (entry.prompt_file if _is_python(entry.prompt_file) else None)
    return DecisionPrompt(variant, text("system", system_file), template)


@service
def _text_in(project: Project, file: str, part: str) -> str:
    path = project.path(file)
    return _constant(path, f"{part.upper()}_PROMPT") if _is_python(file) else _verbatim(path)


def _is_python(file: str | None) -> bool:
    return (file or "").lower().endswith(".py")


def _verbatim(path: Path) -> str:
    """As saved, unless it is an official text to which an editor only added line ends."""
    tidied = read_text(path, MAX_PROMPT_BYTES).strip()
    return tidied if official_name(tidied) else read_verbatim(path, MAX_PROMPT_BYTES)


def _constant(path: Path, name: str) -> str:
    """The string last assigned to a name at the top of a module, which is parsed and never run."""
    try:
        statements = ast.parse(read_text(path, MAX_PROMPT_BYTES)).body
        known: dict[str, str | None] = {}
        for statement in statements:
            stored = [
                node.id
                for node in ast.walk(statement)
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
            ]
            is_plain = isinstance(statement, ast.Assign | ast.AnnAssign)
            if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                known |= dict.fromkeys(
                    stored, _string(getattr(statement, "value", None), known) if is_plain else None
                )
        if (text := known.get(name)) is not None:
            return text.encode().decode()
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{path}, line {error.lineno}" if isinstance(error, SyntaxError) else path
        raise InputError(where, "is not valid Python", "Copy it again, or give the prompt as text.") from None
    remedy = (
        "The file is never run: write the text out, or give `prompt_file` and `system_file` as text files."
    )
    raise InputError(path, f"does not set {name} to a plain string", remedy)


def _string(node: ast.expr | None, known: dict[str, str | None]) -> str | None:
    """Literals, earlier names and sums of them."""
    if isinstance(node, ast.Constant):
        return node.value if isinstance(node.value, str) else None
    if isinstance(node, ast.Name):
        return known.get(node.id)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        left, right = _string(node.left, known), _string(node.right, known)
        if left is not None and right is not None and len(left) + len(right) <= MAX_PROMPT_BYTES:
            return left + right
    return None
