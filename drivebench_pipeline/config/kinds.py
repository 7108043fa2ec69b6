"""The kinds of model entry."""

from typing import Annotated, Literal

from pydantic import Discriminator, Field, Tag

from drivebench_pipeline.config.hosted import AnthropicEntry, BedrockEntry, OpenAIEntry
from drivebench_pipeline.config.local import (
    BaselineEntry,
    CommandEntry,
    OutputsEntry,
    PythonEntry,
    TransformersEntry,
)

AskedModel = OpenAIEntry | AnthropicEntry | BedrockEntry | TransformersEntry | PythonEntry | CommandEntry
AskedModelEntry = Annotated[AskedModel, Field(discriminator="kind")]
ModelEntry = Annotated[AskedModel | OutputsEntry | BaselineEntry, Field(discriminator="kind")]

NAME, ENTRY = Tag("<name>"), Tag("<entry>")
NAME_OR_ENTRY = Discriminator(lambda value: "<name>" if isinstance(value, str) else "<entry>")
JudgeEntry = Annotated[
    Annotated[Literal["grounding"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
]
AuthorEntry = Annotated[
    Annotated[Literal["simulator"], NAME] | Annotated[AskedModelEntry, ENTRY], NAME_OR_ENTRY
]
