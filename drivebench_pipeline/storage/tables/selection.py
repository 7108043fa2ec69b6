"""Which samples get questions."""

from drivebench_pipeline.domain.selection import Selected
from drivebench_pipeline.storage.table import BY_SOURCE, SAMPLE_KEY, Table

SELECTION = Table(
    "selection", Selected, "Each sample's cluster, and whether it is selected.", SAMPLE_KEY, BY_SOURCE
)
