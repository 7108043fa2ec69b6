"""CoLT-Drive: its kind of source, its splits, asking for a decision, and scoring decisions."""

import os
import re
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from drivebench_pipeline.config.models import OpenAIEntry
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.base import Source, SourceContext, SourceKind

PUBLISHED_JUDGE = "gpt-4o"
DEFAULT_JUDGE = "gpt-6.1-sol"
"""OpenAI shuts the published one down on 2027-01-14."""
_OPENAI = "https://api.openai.com/v1"
_FIXED_TEMPERATURE = re.compile(r"(^|/)(o\d\b|gpt-[5-9])|claude-[a-z]+-(4[.-][7-9]\b|[5-9])", re.IGNORECASE)


class ColtEntry(SourceKind):
    """One split of CoLT-Drive, or the folder of both."""

    kind: Literal["colt"]
    prompt: Literal["structured", "complex", "base"] = "structured"
    """`complex` is upstream's name for `structured`."""
    prompt_file: str | None = None
    system_file: str | None = None

    holds = "benchmark"
    benchmark = "drivebench_pipeline.benchmarks.colt.benchmark.ColtBenchmark"
    title = "CoLT-Drive splits"
    path_hint = "Give a split, which needs a manifest.json, or the parent of `vfull` and `vclean`."
    telltales = ("gt.json",)

    @classmethod
    def recognises(cls, path: Path) -> bool:
        from drivebench_pipeline.benchmarks.colt.source import is_colt

        return is_colt(path)

    def open(self, context: SourceContext) -> dict[str, Source]:
        from drivebench_pipeline.benchmarks.colt.source import ColtSource, split_folders

        folders = split_folders(context.path)
        return {suffix: ColtSource(self, context, folder) for suffix, folder in folders.items()}

    def upstream_judge(self) -> OpenAIEntry:
        return judge_from_environment()


def judge_from_environment() -> OpenAIEntry:
    """The judge that upstream's variables name. `OPENAI_API_KEY` stands in for its key only at OpenAI."""
    endpoint, key, model, openai_key = (
        os.environ.get(name, "").strip()
        for name in ("JUDGE_API_ENDPOINT", "JUDGE_API_KEY", "JUDGE_MODEL", "OPENAI_API_KEY")
    )
    model = model or DEFAULT_JUDGE
    try:
        return OpenAIEntry(
            kind="openai",
            model=model,
            base_url=endpoint or _OPENAI,
            api_key_env="JUDGE_API_KEY" if key or not (endpoint or openai_key) else None,
            temperature=None if _FIXED_TEMPERATURE.search(model) else 0,
            structured_output=False,
        )
    except ValidationError:
        remedy = f"Give one such as {_OPENAI}/chat/completions, or a model entry under `decision_reader:`."
        raise InputError(
            "JUDGE_API_ENDPOINT", "should be a URL without a password or query", remedy
        ) from None
