from drivebench_pipeline.evaluation.summaries import leaderboard
from drivebench_pipeline.pipeline.plan import make_plan
from drivebench_pipeline.pipeline.stages import STAGES
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support.projects import run_stages
from drivebench_pipeline_tests.support.tiny_benchmark import configure, write_sample


def test_a_plan_counts_the_summaries_that_a_run_makes_without_making_them(tmp_path, monkeypatch):
    made, summarise = [], leaderboard.summarise
    monkeypatch.setattr(leaderboard, "summarise", lambda *given: made.append(given) or summarise(*given))
    write_sample(tmp_path, images=False)
    with Project(configure(tmp_path)) as project:
        plan = make_plan(project, STAGES)
    assert (made, plan.errors) == ([], [])

    ran = run_stages(
        tmp_path, [stage for stage in STAGES if stage.grain in {"block", "model_block", "source"}]
    )
    planned = {name: sum(line.to_compute for line in plan.stale if line.stage == name) for name in ran}
    assert planned == {name: outcome.computed for name, outcome in ran.items()}
    assert planned["leaderboard"] == len(made) == 1
