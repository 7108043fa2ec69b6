"""The `questions:` section."""

from drivebench_pipeline.config.section import Section


class Questions(Section):
    balance: bool = True
