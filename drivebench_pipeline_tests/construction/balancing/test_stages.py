from drivebench_pipeline.construction.balancing.stages import BenchmarkChecksStage
from drivebench_pipeline.evaluation.tables import QUESTION_GROUPS
from drivebench_pipeline_tests.support.built import STAGES
from drivebench_pipeline_tests.support.commands import sql, synthetic_project
from drivebench_pipeline_tests.support.projects import run_stages, write_project

SEEDS = (1, 3, 4, 9)


def computed(root):
    return {
        name
        for name, outcome in run_stages(root, [*STAGES, BenchmarkChecksStage(QUESTION_GROUPS)]).items()
        if outcome.computed
    }


def ids(root, table):
    return sorted(sql(root, f"select scene_id, sample_id, question_id from {table}"))


def test_every_candidate_is_kept_or_explained_and_the_switch_redoes_no_candidate(tmp_path):
    synthetic_project(tmp_path, SEEDS)
    computed(tmp_path)
    kept, dropped = ids(tmp_path, "qa"), ids(tmp_path, "qa_dropped")
    assert kept and sorted(kept + dropped) == ids(tmp_path, "qa_candidates")
    [(share,)] = sql(tmp_path, "select value from benchmark_checks where name = 'share_kept'")
    assert share == len(kept) / len(kept + dropped)
    assert not sql(
        tmp_path,
        "from qa anti join subgraphs using (scene_id, sample_id, subgraph_id) where subgraph_id is not null",
    )
    assert not computed(tmp_path)

    synthetic_project(tmp_path, SEEDS, questions={"balance": False})
    assert computed(tmp_path) == {"qa"} and ids(tmp_path, "qa") == ids(tmp_path, "qa_candidates")
    assert not ids(tmp_path, "qa_dropped")


def test_an_imported_release_is_checked_but_left_as_published(tmp_path, shared_data):
    release = shared_data / "causaldrivebench/sample_data/causal_nuscenes"
    write_project(tmp_path, sources={"it": {"kind": "causaldrivebench", "path": str(release)}})
    computed(tmp_path)
    assert sql(tmp_path, "from qa order by question_id") == sql(
        tmp_path, "from qa_candidates order by question_id"
    )
    [(value,)] = sql(tmp_path, "select value from benchmark_checks where name = 'constant_answer'")
    assert value == 1
