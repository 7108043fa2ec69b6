"""Hand-made questions."""

from drivebench_pipeline.domain.questions import LETTERS, Question


def question(number, answer, *, options=None, **fields):
    defaults = {
        "scene_id": "scene",
        "sample_id": "SAMPLED_0",
        "qa_type": "ladder",
        "rung": 3,
        "category": "CR",
    }
    defaults |= {"question": f"Is it so in case {number}?", "reasoning": "", "author": "model"}
    return Question(
        **defaults | fields,
        question_id=f"q{number}",
        answer_format="mcq" if options else "binary",
        options=options and [f"{letter}) {text}" for letter, text in zip(LETTERS, options, strict=False)],
        correct_answer=answer,
        accepted_answers=[answer],
    )
