"""The `position_only` classifier: it answers from where a question's marks are, and sees no picture."""

from collections.abc import Mapping, Sequence

import numpy as np

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.marks import BLUE, RED, Mark
from drivebench_pipeline.domain.questions import Question

FEWEST_QUESTIONS = 40
_FOLDS = 5
_MOST_CASES = 20_000

Features = dict[str, float | str]


def position_answers(questions: Sequence[Question], recordings: Mapping[str, str]) -> list[str] | None:
    """The answer to each marked question, learnt from other recordings; None if there is too little to learn.

    `recordings` names each scene's. Where there is only one, other scenes are learnt from instead.
    """
    drives = [recordings.get(question.scene_id, question.scene_id) for question in questions]
    if len(set(drives)) < 2:
        drives = [question.scene_id for question in questions]
    if len(questions) < FEWEST_QUESTIONS or len(set(drives)) < 2:
        return None
    folds = {drive: number % _FOLDS for number, drive in enumerate(sorted(set(drives), key=stable_int))}
    order = sorted(range(len(questions)), key=lambda row: stable_int(questions[row].question_key))
    cases = [(row, choice) for row in order for choice in _rated_choices(questions[row])]
    ratings = _ratings(
        [_features(questions[row], choice) for row, choice in cases],
        [choice == questions[row].correct_answer for row, choice in cases],
        [folds[drives[row]] for row, _ in cases],
    )
    rated = dict(zip(cases, ratings, strict=True))
    return [
        max(q.choices, key=lambda choice: rated.get((row, choice), 0.5)) for row, q in enumerate(questions)
    ]


def _rated_choices(question: Question) -> list[str]:
    """Of Yes and No only Yes is rated, and has to beat one half."""
    return question.choices if question.options else ["Yes"]


def _ratings(cases: Sequence[Features], is_key: Sequence[bool], folds: Sequence[int]) -> list[float]:
    """How likely each case is the key, by a forest that has seen only the other folds."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.feature_extraction import DictVectorizer

    features = DictVectorizer(dtype=np.float32).fit_transform(cases)
    keys, fold_of, ratings = np.array(is_key, dtype=float), np.array(folds), np.zeros(len(cases))
    forest = RandomForestRegressor(30, min_samples_leaf=3, max_features=0.3, random_state=0)
    for fold in np.unique(fold_of):
        seen = np.flatnonzero(fold_of != fold)[:_MOST_CASES]
        ratings[fold_of == fold] = forest.fit(features[seen], keys[seen]).predict(features[fold_of == fold])
    return list(np.round(ratings, 9))


def _features(question: Question, choice: str) -> Features:
    """The marks that bear on a choice. The wording tells nothing alone, but each has its own good places."""
    marks = {mark.tag: mark for mark in question.marks}
    features: Features = {"wording": question.question}
    if question.options and choice not in marks:
        features["option"] = question.option_texts[question.choices.index(choice)]
    for role, mark in {"first": marks.get(choice) or marks.get(RED), "second": marks.get(BLUE)}.items():
        if mark:
            features |= {f"{role} {name}": value for name, value in _place_and_size(mark).items()}
    return features


def _place_and_size(mark: Mark) -> Features:
    left, top, right, bottom = mark.box
    return {
        "camera": mark.camera,
        "across": (left + right) / 2,
        "off centre": abs(left + right - 1) / 2,
        "bottom": bottom,
        "width": right - left,
        "height": bottom - top,
    }
