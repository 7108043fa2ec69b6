from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.sources.catalog import BLOCK_SCENES, assign_blocks


@given(st.lists(st.sets(st.integers(0, 300), max_size=130), min_size=1, max_size=4))
def test_scenes_never_move_and_blocks_fill_up(histories):
    assigned = {}
    for scenes in histories:
        now = assign_blocks(assigned, map(str, scenes))
        assert assigned.items() <= now.items()
        assert {str(scene) for scene in scenes} <= now.keys()
        assigned = now
    sizes = [size for _, size in sorted(Counter(assigned.values()).items())]
    assert all(size == BLOCK_SCENES for size in sizes[:-1])
    assert all(size <= BLOCK_SCENES for size in sizes)
