"""How a model's CoLT-Drive result came about, and where that differs from the published set-up."""

from dataclasses import dataclass, field
from pathlib import PurePath

from drivebench_pipeline.config.colt import PUBLISHED_JUDGE
from drivebench_pipeline.config.kinds import AskedModel
from drivebench_pipeline.config.local import BaselineEntry, OutputsEntry, TransformersEntry
from drivebench_pipeline.domain.decisions import PromptVariant
from drivebench_pipeline.evaluation.reading.reader import reader_for
from drivebench_pipeline.models.decision_prompts import decision_prompt, official_name, sha256
from drivebench_pipeline.models.outputs.store import stored_outputs
from drivebench_pipeline.models.presets import named_preset
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.colt.source import ColtSource

PUBLISHED_GENERATION = {
    "dtype": "bfloat16",
    "max_tokens": 1024,
    "repetition_penalty": 1.1,
    "min_pixels": 200_704,
    "max_pixels": 1_003_520,
}
"""Under the names of a `transformers` entry."""


@dataclass(frozen=True)
class Setup:
    """The fields of `DecisionStanding` of these names."""

    prompt: PromptVariant | None = None
    prompt_sha256: str | None = None
    system_sha256: str | None = None
    official_prompt: bool | None = None
    reader: str | None = None
    differences: list[str] = field(default_factory=list)


def setup_of(project: Project, model: str, source: str, split: ColtSource) -> Setup:
    entry, reader = project.config.all_models[model], reader_for(project, model, source)
    if isinstance(entry, BaselineEntry):
        return Setup()
    name = str(getattr(reader.entry, "model", reader.name)) if reader else None
    name = PurePath(name).name if name and PurePath(name).is_absolute() else name  # Results get published.
    judging = [f"judge: {what}" for what in _judging(project, name)]
    if isinstance(entry, OutputsEntry):
        run, published = stored_outputs(project, entry).run, str(PUBLISHED_GENERATION["max_tokens"])
        limit = run.get("max_new_tokens", published)
        unknown = [
            "prompt: unknown, since stored outputs record no hash of it",
            f"generation: max_new_tokens {limit} (published: {published}); the rest is not recorded"
            if limit != published
            else "generation: not recorded in full in stored outputs",
        ]
        variant = run.get("prompt", split.entry.prompt).lower()
        return Setup("base" if variant == "base" else "complex", reader=name, differences=unknown + judging)
    prompt = decision_prompt(project, split.entry)
    unofficial = [
        f"prompt: the {what} is not the official one"
        for what, text, official in (
            ("template", prompt.template, prompt.variant),
            ("system message", prompt.system, "system"),
        )
        if official_name(text) != official
    ]
    differences = [*unofficial, *(f"generation: {what}" for what in _generation(project, entry)), *judging]
    return Setup(
        prompt.variant, sha256(prompt.template), sha256(prompt.system), not unofficial, name, differences
    )


def _generation(project: Project, entry: AskedModel) -> list[str]:
    is_local, preset = isinstance(entry, TransformersEntry), named_preset(project, entry.preset)
    found = [
        f"{key} {getattr(entry, key) or 'at its default'} (published: {published})"
        for key, published in PUBLISHED_GENERATION.items()
        if (is_local or key == "max_tokens") and getattr(entry, key) != published
    ]
    if is_local:
        decoding = f"seeded sampling at temperature {entry.temperature:g}" if entry.temperature else "greedy"
        found.append(f"{decoding} (published: the checkpoint's own decoding, unseeded)")
    else:
        found.append("precision, decoding, repetition penalty and image scaling are the provider's")
    if not preset.images:
        found.append("no picture is shown")
    elif preset.size_px:
        found.append("the picture is scaled to {} × {} first".format(*preset.size_px))
    return found


def _judging(project: Project, reader: str | None) -> list[str]:
    if project.config.scoring.protocol == "strict":
        helped = f", and {reader} for what they cannot read" if reader else ""
        return [f"rules{helped} (published: {PUBLISHED_JUDGE} reads an extract of every response)"]
    other = [f"{reader} (published default: {PUBLISHED_JUDGE})"] if reader != PUBLISHED_JUDGE else []
    return [*other, "our own prompt, without the accepted pairs"]
