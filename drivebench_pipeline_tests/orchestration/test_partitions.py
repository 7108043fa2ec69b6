from types import SimpleNamespace

from drivebench_pipeline.orchestration.partitions import run_tags
from drivebench_pipeline.storage.manifests import Partition


def test_a_large_source_is_evaluated_in_ranges_of_bounded_size():
    blocks = [f"b{number:04d}" for number in range(50)]
    keys = {"blocks": [f"s/{block}" for block in blocks], "models": ["m", "n"]}
    stale = [Partition("s", block, model) for block in blocks for model in keys["models"]]
    runs = run_tags(SimpleNamespace(get_dynamic_partitions=keys.get), "model_block", stale)
    assert [list(tags.values()) for tags in runs] == [
        ["s/b0000|m", "s/b0023|n"],
        ["s/b0024|m", "s/b0047|n"],
        ["s/b0048|m", "s/b0049|n"],
    ]
