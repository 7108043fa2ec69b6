"""The `questions:` section."""

from drivebench_pipeline.config.section import Section


class Questions(Section):
    balance: bool = True
    """Off, every candidate that no reviewer rejected is kept as it was written."""
