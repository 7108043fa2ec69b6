"""Make the stored project of the present lake format: `python -m drivebench_pipeline_tests.stored.make`.

Once a format has been released its archive is never made again. Later releases must go on opening it.
"""

import json
import tarfile
import tempfile
from pathlib import Path

from drivebench_pipeline.storage.versions import LAKE_FORMAT
from drivebench_pipeline_tests.support import tiny_benchmark
from drivebench_pipeline_tests.support.commands import (
    SOURCES,
    all_rows,
    model_or_judge,
    run_pipeline,
    sql,
    synthetic_project,
)
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.reviews import asked_about, write_review

ADAPTER = "adapter/adapter.safetensors"
BACKBONE = "one linear layer"
FACTS = {
    "scores": "SELECT model, scene_id, question_id, predicted, correct FROM scores WHERE source = 'bench'",
    "leaderboard": "SELECT model, n, n_correct FROM leaderboard WHERE source = 'bench'",
    "judged": "SELECT scene_id, question_id, dimension, score::INT FROM judged_scores",
    "spending": "SELECT stage, request_key, input_tokens, output_tokens FROM spending",
    "reviews": "SELECT scene_id, sample_id, reviewer, verdict, note FROM reviews",
    "selection": "SELECT scene_id, sample_id FROM selection WHERE selected",
}
"""None holds a fraction, and the paid model sees only an imported benchmark, so rounding plays no part."""


def facts(root):
    return {name: [list(row) for row in sql(root, f"{query} ORDER BY ALL")] for name, query in FACTS.items()}


def backbone():
    import torch

    model = torch.nn.ModuleDict(
        {"layers": torch.nn.ModuleList([torch.nn.ModuleDict({"q": torch.nn.Linear(3, 2)})])}
    )
    model.get_decoder = lambda: model
    return model


def _write_adapter(path):
    import torch

    from drivebench_pipeline.adaptation.adapters import save_adapter
    from drivebench_pipeline.adaptation.mixture import Mixture
    from drivebench_pipeline.config.adaptation import Architecture

    mixture = Mixture(backbone(), Architecture(target_modules=["q"], num_experts=2, rank=1), path)
    mixture.assign({name: torch.arange(p.numel()).view_as(p) for name, p in mixture.parameters.items()})
    path.parent.mkdir()
    save_adapter(path, mixture, BACKBONE)


def _build(root):
    for scene in ("nuscenes-scene-0001", "nuscenes-scene-0002"):
        questions = {
            kind: [q | {"question": f"{q['question']} ({scene})"} for q in found]
            for kind, found in tiny_benchmark.QUESTIONS.items()
        }
        tiny_benchmark.write_sample(root, scene, questions, images=False)
    with OpenAIServer(model_or_judge) as server:
        paid = server.entry(
            preset="text_only", price={"input": 1, "output": 2}, sources=["bench"], tasks=["qa"]
        )
        sources = {"bench": {"kind": "causaldrivebench", "path": "bench"}} | SOURCES
        synthetic_project(
            root, [0], sources=sources, models={"m": paid}, judge=paid, selection={"budget": {"toy": 2}}
        )
        run_pipeline(root)
        write_review(root, "toy", asked_about(root), note="Written by this script.")
        run_pipeline(root)
    _write_adapter(root / ADAPTER)
    n_rows = {table: len(rows) for table, rows in all_rows(root).items()}
    (root / "expected.json").write_text(json.dumps({"n_rows": n_rows, "facts": facts(root)}))


def _anonymous(member):
    member.uid = member.gid = member.mtime = 0
    member.uname = member.gname = ""
    return None if ".drivebench" in member.name or member.name.endswith(".lock") else member


def main():
    with tempfile.TemporaryDirectory() as scratch:
        _build(root := Path(scratch, "project"))
        kept = [path for path in root.rglob("*") if path.is_file() and ".drivebench" not in path.parts]
        assert scratch not in str(all_rows(root)) and not any(
            scratch.encode() in p.read_bytes() for p in kept
        )
        with tarfile.open(
            Path(__file__).with_name(f"format-{LAKE_FORMAT.version}.tar.xz"), "w:xz"
        ) as archive:
            archive.add(root, "project", filter=_anonymous)


if __name__ == "__main__":
    main()
