import pytest

from drivebench_pipeline.construction.graphs.stages import PRUNED_REASON, prune
from drivebench_pipeline.construction.graphs.validity import violations
from drivebench_pipeline_tests.support.graphs import affects, confounded, graph_with


@pytest.mark.parametrize(
    ("links", "kept"),
    [
        ([], "b"),
        ([affects("a", "b"), affects("d", "a")], "abd"),
        ([affects("b", "c")], "b"),
        ([confounded("a", "b")], "ab"),
        ([confounded("b", "c"), affects("d", "c")], "bcd"),
        ([affects("c", "d"), affects("d", "c")], "b"),
        ([confounded("c", "d")], "b"),
    ],
)
def test_only_what_leads_to_the_ego_is_kept(links, kept):
    pruned = prune(graph_with(*links))
    assert [node.id for node in pruned.nodes] == ["ego", *kept]
    reasons = {thing.id: thing.rejection_reason for thing in pruned.distractors}
    assert reasons == dict.fromkeys(set("abcd") - set(kept), PRUNED_REASON)
    assert violations(pruned) == []
    assert prune(pruned) == pruned
