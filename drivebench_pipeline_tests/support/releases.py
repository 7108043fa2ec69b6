"""Small synthetic releases in CausalDriveBench's layout."""

import json

from drivebench_pipeline_tests.support.sources import open_sources, read_all

SCENE = "nuscenes-scene-0001"


def question(question_id="CR1", **fields):
    return {
        "id": question_id,
        "question": "Would you still brake without the van?",
        "answer_format": "binary",
        "correct_answer": "No",
        "reasoning": "Only the van holds me back.",
    } | fields


def choice(options, answer="B", **fields):
    return (
        question(
            "CaI1",
            question="What holds you back?",
            answer_format="mcq",
            options=options,
            correct_answer=answer,
        )
        | fields
    )


def write_sample(dataset_folder, files, scene=SCENE, sample="SAMPLED_0", encoding="utf-8"):
    """`files` maps names without `.json` to their content; a string is written as it is."""
    for name, content in files.items():
        path = dataset_folder / scene / sample / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
    return dataset_folder


def open_release(folder, path, **options):
    (source,) = open_sources(folder / "project", "causaldrivebench", path, **options).values()
    return source


def read_sample(folder, files):
    return read_all(open_release(folder, write_sample(folder / "causal_nuscenes", files)))[SCENE]
