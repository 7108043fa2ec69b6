"""The lake's partitions as Dagster's: dynamic keys for sources, blocks and models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice, pairwise

import dagster as dg

from drivebench_pipeline.engine.stage import Grain
from drivebench_pipeline.files.names import escape_partition_value
from drivebench_pipeline.pipeline.stages import PHASES
from drivebench_pipeline.project import Project
from drivebench_pipeline.sources.catalog import catalog
from drivebench_pipeline.storage.manifests import Partition

SOURCES = dg.DynamicPartitionsDefinition(name="sources")
BLOCKS = dg.DynamicPartitionsDefinition(name="blocks")
MODELS = dg.DynamicPartitionsDefinition(name="models")
DEFINITIONS: dict[Grain, dg.PartitionsDefinition] = {
    "source": SOURCES,
    "result_set": dg.DynamicPartitionsDefinition(name="result_sets"),
    "adaptation": dg.DynamicPartitionsDefinition(name="adaptations"),
    "route_audit": dg.DynamicPartitionsDefinition(name="route_audits"),
    "audit": dg.DynamicPartitionsDefinition(name="audits"),
    "block": BLOCKS,
    "model_block": dg.MultiPartitionsDefinition({"block": BLOCKS, "model": MODELS}),
}
SHARED_GRAINS = ("block", "model_block")
"""Those whose runs write side by side. Any other has the lake to itself."""
PARTITION_TAG = "dagster/partition"
_RANGE_TAGS = ("dagster/asset_partition_range_start", "dagster/asset_partition_range_end")
_MOST_BLOCKS_A_RANGE = 24
"""Dagster lists a range's keys again for each partition's metadata, and models multiply them."""


def key_of(partition: Partition) -> str:
    """A partition's key in Dagster."""
    if partition.model:
        return dg.MultiPartitionKey({"block": _place_key(partition), "model": _name_key(partition.model)})
    return _place_key(partition)


def sync_partitions(instance: dg.DagsterInstance, project: Project) -> None:
    """Make Dagster's keys those of the project. A narrowed run only adds."""
    sources = catalog(project)
    wanted = {
        _places(phase.grain): [
            key_of(Partition(name)) for name in phase.stages[0].partitioning.sources(project)
        ]
        for phase in PHASES
    } | {
        "blocks": [key_of(Partition(s, block)) for s in sources.names for block in sources.blocks(s)],
        "models": [_name_key(model) for model in project.config.all_models],
    }
    for name, keys in wanted.items():
        known = set(instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in known]:
            instance.add_dynamic_partitions(name, new)
        if not project.options.narrowed:
            for key in known - set(keys):
                instance.delete_dynamic_partition(name, key)


def run_tags(
    instance: dg.DagsterInstance, grain: Grain, partitions: Iterable[Partition]
) -> list[dict[str, str]]:
    """The tags of the range runs that cover exactly these partitions. A run each would be mostly overhead."""
    places = instance.get_dynamic_partitions(_places(grain))
    places_by_model = defaultdict(set)
    for partition in partitions:
        places_by_model[_name_key(partition.model)].add(_place_key(partition))
    if grain != "model_block":
        return [_tags(*span) for span in _spans(places, places_by_model[""])]

    models_by_span = defaultdict(set)
    for model, wanted in places_by_model.items():
        for span in _spans(places, wanted, _MOST_BLOCKS_A_RANGE):
            models_by_span[span].add(model)
    return [
        _tags(
            dg.MultiPartitionKey({"block": first_block, "model": first_model}),
            dg.MultiPartitionKey({"block": last_block, "model": last_model}),
        )
        for (first_block, last_block), models in sorted(models_by_span.items())
        for first_model, last_model in _spans(instance.get_dynamic_partitions("models"), models)
    ]


def shares(partitions: Iterable[Partition], most: int) -> list[list[Partition]]:
    """Divide partitions into even shares of neighbouring blocks.

    A block's models stay together, as they read the same files.
    """
    by_place = defaultdict(list)
    for partition in partitions:
        by_place[_place_key(partition)].append(partition)
    places = sorted(by_place)
    ends = sorted({len(places) * number // most for number in range(most + 1)})
    return [[p for place in places[start:end] for p in by_place[place]] for start, end in pairwise(ends)]


def _places(grain: Grain) -> str:
    """The name of the keys that say where a partition lies, whichever model it is for."""
    definition = DEFINITIONS[grain]
    return str(definition.name if isinstance(definition, dg.DynamicPartitionsDefinition) else BLOCKS.name)


def _name_key(name: str) -> str:
    return escape_partition_value(name).replace("...", "%2E%2E%2E")  # Dagster reads three dots as a range.


def _place_key(partition: Partition) -> str:
    return "/".join(filter(None, [_name_key(partition.source), partition.block]))


def _spans(keys: Sequence[str], wanted: set[str], most: int | None = None) -> Iterator[tuple[str, str]]:
    for is_wanted, group in groupby(keys, key=wanted.__contains__):
        while is_wanted and (span := list(islice(group, most))):
            yield span[0], span[-1]


def _tags(first: str, last: str) -> dict[str, str]:
    if first == last:
        return {PARTITION_TAG: str(first)}
    return dict(zip(_RANGE_TAGS, (str(first), str(last)), strict=True))
