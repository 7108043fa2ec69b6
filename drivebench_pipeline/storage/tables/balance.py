"""What balancing left out, and the checks on what it kept."""

from drivebench_pipeline.domain.balance import BenchmarkCheck, DroppedQuestion
from drivebench_pipeline.storage.table import BY_SOURCE, QUESTION_KEY, Table

QA_DROPPED = Table(
    "qa_dropped", DroppedQuestion, "The candidates that are not in `qa`, and why.", QUESTION_KEY
)
BENCHMARK_CHECKS = Table(
    "benchmark_checks",
    BenchmarkCheck,
    "How well `qa` can be answered without looking, and how much of `qa_candidates` it keeps.",
    ("name",),
    BY_SOURCE,
)
