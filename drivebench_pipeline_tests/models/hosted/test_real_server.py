"""The request path against a server and a model that were not written for these tests."""

import pytest

from drivebench_pipeline.models.journal import open_journal
from drivebench_pipeline.models.requests import Request
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.asking import asked, configure
from drivebench_pipeline_tests.support.commands import drivebench, sql
from drivebench_pipeline_tests.support.services import transformers_serve

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def entry():
    with transformers_serve("HuggingFaceTB/SmolLM2-135M-Instruct") as served:
        yield served | {"temperature": 0, "concurrency": 2}


def test_raising_the_cap_asks_again_only_what_the_server_cut_off(tmp_path, entry):
    prompts = "What is the capital of France?", "Write a long story about a lorry."
    requests = [Request("Be brief.", (), prompt, "g") for prompt in prompts]
    short, long = asked(configure(tmp_path, entry | {"max_tokens": 16}), requests)
    assert "Paris" in short.text and (short.ending, long.ending) == ("complete", "truncated")

    same, longer = asked(configure(tmp_path, entry | {"max_tokens": 24}), requests)
    assert same == short and longer.text.startswith(long.text) and longer.text != long.text
    receipts = list(open_journal(Project(tmp_path)).receipts)
    assert sorted(receipt.output_tokens for receipt in receipts)[1:] == [16, 24]
    assert all(receipt.input_tokens > 10 and not receipt.tokens_estimated for receipt in receipts)


def test_a_run_scores_its_replies_and_the_next_asks_nothing(tmp_path, entry):
    tiny_benchmark.write_sample(tmp_path, images=False)
    tiny_benchmark.configure(tmp_path, m=entry | {"preset": "blind", "tasks": ["qa"], "max_tokens": 6})
    for _ in range(2):
        assert drivebench(tmp_path, "run").status == 0
        assert sql(tmp_path, "SELECT count(*) FROM spending") == [(4,)]
    assert sql(tmp_path, "SELECT count(*) FROM predictions WHERE model = 'm' AND response != ''") == [(4,)]
    assert sql(tmp_path, "SELECT partial FROM leaderboard WHERE model = 'm'") == [(False,)]
