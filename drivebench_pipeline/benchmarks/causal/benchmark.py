"""CausalDriveBench as a `Benchmark`. Questions that are built from logs are of it too."""

from collections.abc import Iterable, Sequence
from functools import partial

from drivebench_pipeline.benchmarks.causal.export import write_run_folders
from drivebench_pipeline.benchmarks.causal.upstream import UpstreamProtocol
from drivebench_pipeline.evaluation.benchmark import Benchmark
from drivebench_pipeline.evaluation.export import ExportedModels
from drivebench_pipeline.evaluation.protocols import StrictProtocol
from drivebench_pipeline.project import Project
from drivebench_pipeline.storage.output_folder import Writer


class CausalBenchmark(Benchmark):
    """The default behaviour, with CausalDriveBench's published scorer and run folders."""

    protocols = {"strict": StrictProtocol, "upstream": UpstreamProtocol}
    has_files_per_sample = True

    @classmethod
    def run_files(cls, project: Project, selection: Sequence[ExportedModels]) -> Iterable[Writer]:
        return [partial(write_run_folders, project, selection)]
