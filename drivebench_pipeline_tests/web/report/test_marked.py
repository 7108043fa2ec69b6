"""The report and the editor show the picture that a model was sent."""

import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from drivebench_pipeline.domain.questions import QA
from drivebench_pipeline.project import Project
from drivebench_pipeline.web.editor.messages import QuestionRef
from drivebench_pipeline.web.editor.project_view import ProjectView
from drivebench_pipeline.web.editor.samples import picture_of
from drivebench_pipeline.web.report.writing import write_report
from drivebench_pipeline_tests.support.browser import browser_page, visit
from drivebench_pipeline_tests.support.commands import run_pipeline, synthetic_project
from drivebench_pipeline_tests.support.openai_server import OpenAIServer
from drivebench_pipeline_tests.support.projects import stored


def pixels(picture):
    return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB").resize((200, 200)), dtype=float)


def is_same(one, other):
    """Scaling and compression move a colour by up to about 50, and another mark by 145 or more."""
    return np.abs(pixels(one) - pixels(other)).max() < 90


@pytest.mark.browser
def test_each_model_s_answer_stands_beside_the_form_that_it_was_asked_in(tmp_path):
    with OpenAIServer(reply=lambda call: "Answer: Yes") as server:
        presets = ("front", "birds_eye", "text_only")
        models = {name: server.entry(model=name, preset=name, tasks=["qa"]) for name in presets}
        run_pipeline(synthetic_project(tmp_path, [0], images=True, models=models))
    sent = {
        name: [call.images[-1] for call in server.calls if call.body["model"] == name] for name in presets[:2]
    }
    first = next(question for question in stored(tmp_path, QA) if question.pair_id)
    twins = [
        q for q in stored(tmp_path, QA) if (q.sample_key, q.pair_id) == (first.sample_key, first.pair_id)
    ]
    report = write_report(Project(tmp_path)).index.parent
    with browser_page() as page:

        def shown(question, model):
            place = {"scene": question.scene_id, "sample": question.sample_id}
            visit(page, tmp_path, "sample", **place, question=question.question_id, model=model)
            return (report / page.get_attribute("figure img", "src")).read_bytes()

        for model, pictures in sent.items():
            one, other = (shown(twin, model) for twin in twins)
            assert not is_same(one, other)
            assert all(any(is_same(own, picture) for picture in pictures) for own in (one, other))
            expect(page.locator(".in-words")).to_have_count(0)
        expect(page.get_by_text(f"subject: {twins[1].causal_status.replace('_', ' ')}")).to_be_visible()
        asked = QuestionRef(
            source="toy", **first.model_dump(include={"scene_id", "sample_id", "question_id"})
        )
        assert is_same(picture_of(ProjectView(tmp_path), asked), shown(first, "front"))
        shown(first, "text_only")
        expect(page.locator(".in-words")).to_have_text(f"Asked in words: {first.question_in_words}")

        write_report(Project(tmp_path), images=False)
        page.reload()
        expect(page.locator(".explorer")).to_contain_text("Its picture was left out of this report.")
    assert not list(report.rglob("*.jpg"))
