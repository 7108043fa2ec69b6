"""SCAFFOLD."""

from drivebench_pipeline.config.section import Section


class Adaptation(Section):
    base: str
