"""The registry of the kinds of source. Each package declares its kind without loading its reader."""

import pkgutil
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import Field

from drivebench_pipeline.sources.base import SourceKind

_DECLARATIONS = (
    "drivebench_pipeline.sources.nuscenes.NuscenesEntry",
    "drivebench_pipeline.sources.argoverse2.Argoverse2Entry",
    "drivebench_pipeline.sources.openscene.OpenSceneEntry",
    "drivebench_pipeline.sources.tracks.TracksEntry",
    "drivebench_pipeline.benchmarks.colt.ColtEntry",
    "drivebench_pipeline.benchmarks.causal.CausalDriveBenchEntry",
    "drivebench_pipeline.benchmarks.drivelm.DriveLmEntry",
    "drivebench_pipeline.benchmarks.questions.QuestionsEntry",
    "drivebench_pipeline.closed_loop.styles.DriverLogsEntry",
    "drivebench_pipeline.closed_loop.routes.Bench2DriveEntry",
)
_DEFAULT_BENCHMARK = "drivebench_pipeline.benchmarks.causal.benchmark.CausalBenchmark"
KINDS: dict[str, type[SourceKind]] = {kind.name(): kind for kind in map(pkgutil.resolve_name, _DECLARATIONS)}
"""By the value of `kind`, in the order in which `add` tries them."""
LOG_KINDS = {name: kind for name, kind in KINDS.items() if kind.holds == "logs"}
"""Their names are also those of the datasets in `records.dataset` and in scene ids."""

if TYPE_CHECKING:
    SourceEntry = SourceKind
else:
    SourceEntry = Annotated[Union[*KINDS.values()], Field(discriminator="kind")]


def benchmark_class(kind: type[SourceKind]) -> Any:
    """Load the `Benchmark` subclass of a kind of source."""
    return pkgutil.resolve_name(kind.benchmark or _DEFAULT_BENCHMARK)


def benchmark_classes() -> list[Any]:
    """Load every kind's `Benchmark` subclass, each once."""
    return list(dict.fromkeys(map(benchmark_class, KINDS.values())))
