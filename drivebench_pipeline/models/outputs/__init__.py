"""Answers that a model gave elsewhere: an upstream run folder, or one JSON Lines or CSV file."""

from drivebench_pipeline.models.outputs.reading import is_outputs

__all__ = ["is_outputs"]
