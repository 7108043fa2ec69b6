import numpy as np
import pytest

from drivebench_pipeline.construction.selection import clusters
from drivebench_pipeline.construction.selection.clusters import Corpus, vectors_of
from drivebench_pipeline_tests.construction.selection.invented import (
    CAUSES,
    graph_of,
    profile,
    random_profiles,
)

PROFILES = sorted(random_profiles(200), key=lambda found: found.key)
CAR, PEDESTRIAN = CAUSES[:2]


@pytest.fixture(scope="module")
def corpus():
    return Corpus(PROFILES)


def test_graphs_make_families_and_scenes_divide_them():
    car_in_av2 = ("OTHER_AGENT", "REGULAR_VEHICLE", CAR[2])
    rows = Corpus(
        [
            profile(graph_of("argoverse2-72cf3ca1-1a9e-32", "SAMPLED_0", [car_in_av2], road="wide highway")),
            profile(graph_of("nuscenes-scene-0001", "SAMPLED_0", [CAR], road="wide highway")),
            profile(graph_of("nuscenes-scene-0002", "SAMPLED_0", [CAR], road="bend"), "TURN LEFT", "sg", 0),
            profile(graph_of("openscene-2021.06.14_veh-38", "SAMPLED_0", [PEDESTRIAN], road="wide highway")),
        ]
    ).rows({})
    assert [row.cluster for row in rows] == ["c01.1", "c01.1", "c01.2", "c02.1"]
    assert [row.family_label for row in rows[2:]] == [
        "car constrains longitudinal",
        "pedestrian inhibits proceed",
    ]
    assert abs(rows[0].map_x - rows[1].map_x) < 0.1 < abs(rows[0].map_x - rows[3].map_x)


@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_few_equal_samples_are_one_cluster_on_the_map(n):
    corpus = Corpus([profile(graph_of("scene", f"SAMPLED_{number}")) for number in range(n)])
    rows = corpus.rows(corpus.filled({}, 3))
    assert ({row.cluster for row in rows}, sum(row.selected for row in rows)) == ({"c01.1"}, min(n, 3))
    assert all(0 <= row.map_x <= 1 and 0 <= row.map_y <= 1 for row in rows)


def test_the_order_of_the_samples_changes_nothing(corpus):
    backwards = Corpus(PROFILES[::-1])
    assert backwards.rows(backwards.filled({}, 30)) == corpus.rows(corpus.filled({}, 30))


def test_a_small_budget_covers_every_facet_and_a_larger_one_every_family(corpus):
    small, large = (corpus.coverage(corpus.filled({}, budget)) for budget in (10, 60))
    assert all(row.n_selected for row in small if row.dimension != "family")
    assert all(row.n_selected for row in large)
    commands = [row for row in large if row.dimension == "command"]
    assert (sum(row.n_samples for row in commands), sum(row.n_selected for row in commands)) == (200, 60)


def test_each_spread_pick_has_the_least_greatest_likeness_to_those_before(corpus):
    """CausalDriveBench's sampler tracks the least likeness instead, and so picks near duplicates."""
    vectors = vectors_of(PROFILES).toarray()
    alike, keys = vectors @ vectors.T, [found.key for found in PROFILES]
    picks = corpus.filled({}, 150)
    order = [keys.index(key) for key in picks]
    spread = [turn for turn, reason in enumerate(picks.values()) if reason == "spread"]
    assert np.diag(alike) == pytest.approx(1)
    assert len(spread) > 20
    for turn in spread:
        nearest = alike[:, order[:turn]].max(axis=1)
        assert nearest[order[turn]] == pytest.approx(nearest.min())


def test_a_choice_that_grows_ends_as_one_made_at_once(corpus):
    assert list(corpus.filled(corpus.filled({}, 20), 90).items()) == list(corpus.filled({}, 90).items())


def test_kinds_beyond_the_limit_join_the_most_alike(monkeypatch):
    monkeypatch.setattr(clusters, "MOST_LINKED", 2)
    causes = [[CAR]] * 3 + [[PEDESTRIAN]] * 2
    graphs = [graph_of("a", f"SAMPLED_{n}", active) for n, active in enumerate(causes)]
    graphs += [graph_of("b", "SAMPLED_0", [PEDESTRIAN], distractors=[CAR])]
    families = [member.family for member in clusters.clusters_of([profile(graph) for graph in graphs])]
    assert families == ["c01"] * 3 + ["c02"] * 3
