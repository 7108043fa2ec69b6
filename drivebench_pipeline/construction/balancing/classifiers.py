"""Classifiers that answer without pictures, from a question's text or the places of its marks.

Each is tested on scenes that it has not seen.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivebench_pipeline.domain.fingerprints import stable_int
from drivebench_pipeline.domain.geometry import Floats
from drivebench_pipeline.domain.questions import BLUE, RED, Mark, Question
from drivebench_pipeline.domain.statistics import Mask
from drivebench_pipeline.domain.tables import QuestionKey
from drivebench_pipeline.engine.pool import usable_cores

_FOLDS = 5
_WORD = re.compile(r"\w+|[^\w\s]")
_LENGTH_STEP = 10
_Choice = tuple[Question, int]
"""A question, and the position of the choice to be rated."""
Learner = Callable[[Sequence[_Choice]], tuple[Any, Any]]
"""Gives the cases' features, and a scikit-learn classifier to fit to them."""
FEWEST_QUESTIONS = 40
_MOST_CASES = 20_000
_FEWEST_IN_A_LEAF = 3
_Features = dict[str, float | str]


def linear(cases: Sequence[_Choice]) -> tuple[Any, Any]:
    """A logistic regression over word and character n-grams, lengths, position and category."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    texts = sorted({_rated_text(*case) for case in cases})
    rows = {text: row for row, text in enumerate(texts)}
    grams = [
        TfidfVectorizer(analyzer=lambda text: ["", *_grams(text, 3)]).fit_transform(texts),
        TfidfVectorizer(analyzer="char", ngram_range=(2, 5)).fit_transform([f" {text} " for text in texts]),
    ]
    cues = _counts([_cues(*case) + _category_cues(*case) for case in cases])
    features = hstack([hstack(grams).tocsr()[[rows[_rated_text(*case)] for case in cases]], cues / 3])
    return features.tocsr(), LogisticRegression(C=10, solver="liblinear", tol=0.01, random_state=0)


def trees(cases: Sequence[_Choice]) -> tuple[Any, Any]:
    """A random forest over the words, which finds combinations such as a name with a negation."""
    from sklearn.ensemble import RandomForestClassifier

    words = [
        _grams(_stem(q), 2) + [f"option {gram}" for gram in _grams(_option(q, n), 2)] + _cues(q, n)
        for q, n in cases
    ]
    forest = RandomForestClassifier(30, bootstrap=False, max_features=0.15, random_state=0)
    return _counts(words), forest


def blind_hits(questions: Sequence[Question], learner: Learner) -> Floats:
    """For each question, the share of the best-rated choices that is the key."""
    folds = _folds(question.scene_id for question in questions)
    hits = np.zeros(len(questions))
    for is_binary in (True, False):
        rows = [row for row, q in enumerate(questions) if (q.answer_format == "binary") == is_binary]
        cases = [
            (questions[r], n) for r in rows for n in range(1 if is_binary else len(questions[r].choices))
        ]
        ratings = iter(_ratings(cases, folds, learner) if cases else ())
        for row in rows:
            question = questions[row]
            rated = [next(ratings), 0.5] if is_binary else [next(ratings) for _ in question.choices]
            hits[row] = share_right(question, rated)
    return hits


def type_of(question: Question) -> str:
    """A question's category. A marked question's may follow from its key, so its wording stands for it."""
    return question.question if question.marks else question.category or ""


def share_right(question: Question, ratings: Sequence[float]) -> float:
    """The chance of being right by picking among the best-rated choices."""
    best = [c for c, rating in zip(question.choices, ratings, strict=True) if rating == max(ratings)]
    return best.count(question.correct_answer) / len(best)


def position_verdicts(
    questions: Sequence[Question], recordings: Mapping[str, str]
) -> dict[QuestionKey, bool]:
    """Whether each marked question's key follows from its marks' places, as learnt from other recordings.

    It is empty if there is too little to learn. `recordings` names each scene's. Where there is only one,
    other scenes are learnt from instead.
    """
    drives = [recordings.get(question.scene_id, question.scene_id) for question in questions]
    if len(set(drives)) < 2:
        drives = [question.scene_id for question in questions]
    if len(questions) < FEWEST_QUESTIONS or len(set(drives)) < 2:
        return {}
    folds = _folds(drives)
    order = sorted(range(len(questions)), key=lambda row: stable_int(questions[row].question_key))
    cases = [(row, choice) for row in order for choice in _rated_choices(questions[row])]
    ratings = _position_ratings(
        [_features(questions[row], choice) for row, choice in cases],
        [choice == questions[row].correct_answer for row, choice in cases],
        [folds[drives[row]] for row, _ in cases],
    )
    rated = dict(zip(cases, ratings, strict=True))
    return {
        q.question_key: max(q.choices, key=lambda choice: rated.get((row, choice), 0.5)) == q.correct_answer
        for row, q in enumerate(questions)
    }


def _folds(names: Iterable[str]) -> dict[str, int]:
    return {name: number % _FOLDS for number, name in enumerate(sorted(set(names), key=stable_int))}


def _ratings(cases: Sequence[_Choice], folds: dict[str, int], learner: Learner) -> Floats:
    rows, distinct = _distinct(cases)
    features, unfitted = learner(distinct)
    is_key = np.array([question.choices[n] == question.correct_answer for question, n in cases])
    fold_of = np.array([folds[question.scene_id] for question, _ in cases])

    def rate(classifier: Any, held_out: Mask) -> Floats | float:
        if len(seen := np.unique(is_key[~held_out])) < 2:
            return float(seen[0]) if len(seen) else 0.5
        # An example that recurs is learnt once, with a greater weight.
        examples, counts = np.unique(2 * rows[~held_out] + is_key[~held_out], return_counts=True)
        if learner is trees:
            classifier.min_weight_fraction_leaf = min((_FEWEST_IN_A_LEAF - 0.5) / counts.sum(), 0.5)
        classifier.fit(features[examples // 2], examples % 2 == 1, sample_weight=counts)
        return np.asarray(classifier.predict_proba(features)[rows[held_out], 1])

    # The linear model's library has one random generator for all threads.
    return _cross_validated(unfitted, fold_of, rate, 1 if learner is linear else usable_cores())


def _cross_validated(
    unfitted: Any, fold_of: NDArray[Any], rate: Callable[[Any, Mask], Any], n_threads: int
) -> Floats:
    """Each case's rating, which `rate` gives for a new copy of a model and the cases that are held out."""
    from sklearn.base import clone

    folds, ratings = [fold_of == fold for fold in np.unique(fold_of)], np.zeros(len(fold_of))
    with ThreadPoolExecutor(n_threads) as threads:
        for fold, rated in zip(
            folds, threads.map(rate, [clone(unfitted) for _ in folds], folds), strict=True
        ):
            ratings[fold] = rated
    return np.round(ratings, 9)  # Beyond this, sums differ between linear algebra libraries.


def _distinct(cases: Sequence[_Choice]) -> tuple[NDArray[np.intp], list[_Choice]]:
    """Each case's place among those that differ in what a learner sees, and those."""
    seen = [(_stem(q), tuple(q.option_texts), type_of(q), position) for q, position in cases]
    distinct = dict(zip(seen, cases, strict=True))
    places = {key: place for place, key in enumerate(distinct)}
    return np.array([places[key] for key in seen]), list(distinct.values())


def _stem(question: Question) -> str:
    return f"{question.spatial_context or ''} {question.question}".strip()


def _option(question: Question, position: int) -> str:
    return question.option_texts[position] if question.options else ""


def _rated_text(question: Question, position: int) -> str:
    return _option(question, position) if question.options else _stem(question)


def _cues(question: Question, position: int) -> list[str]:
    if not question.options:
        return [f"length {len(_stem(question)) // _LENGTH_STEP}"]
    asked = set(_grams(_stem(question), 1))
    lengths = [len(text) for text in question.option_texts]
    echoes = [len(asked.intersection(_grams(text, 1))) for text in question.option_texts]
    return [
        f"position {position}",
        f"longer options {sum(length > lengths[position] for length in lengths)}",
        f"shorter options {sum(length < lengths[position] for length in lengths)}",
        f"closer echoes {sum(echo > echoes[position] for echo in echoes)}",
    ]


def _category_cues(question: Question, position: int) -> list[str]:
    """Pair the category and each word with a position, which a linear model cannot do by itself."""
    words = sorted(set(_grams(_stem(question), 1))) if question.options else []
    return [f"{position} {cue}" for cue in (f"category {type_of(question)}", *words)]


def _grams(text: str, longest: int) -> list[str]:
    words = _WORD.findall(text.lower())
    return [" ".join(words[i : i + n]) for n in range(1, longest + 1) for i in range(len(words) - n + 1)]


def _counts(tokens: list[list[str]]) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(analyzer=list, binary=True, dtype=np.float32).fit_transform(tokens)


def _rated_choices(question: Question) -> list[str]:
    """The choices to rate. Of Yes and No only Yes is, and it has to beat one half."""
    return question.choices if question.options else ["Yes"]


def _position_ratings(
    cases: Sequence[_Features], is_key: Sequence[bool], folds: Sequence[int]
) -> list[float]:
    """How likely each case is the key, by a forest that has seen only the other folds."""
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.feature_extraction import DictVectorizer

    features, keys = DictVectorizer(dtype=np.float32).fit_transform(cases), np.array(is_key, dtype=float)

    def rate(forest: Any, held_out: Mask) -> Floats:
        seen = np.flatnonzero(~held_out)[:_MOST_CASES]
        return np.asarray(forest.fit(features[seen].toarray(), keys[seen]).predict(features[held_out]))

    forest = RandomForestRegressor(30, min_samples_leaf=_FEWEST_IN_A_LEAF, max_features=0.3, random_state=0)
    return list(_cross_validated(forest, np.array(folds), rate, usable_cores()))


def _features(question: Question, choice: str) -> _Features:
    """The marks that bear on a choice. The wording tells nothing alone, but each has its own good places."""
    marks = {mark.tag: mark for mark in question.marks}
    features: _Features = {"wording": question.question}
    if question.options and choice not in marks:
        features["option"] = question.option_texts[question.choices.index(choice)]
    for role, mark in {"first": marks.get(choice) or marks.get(RED), "second": marks.get(BLUE)}.items():
        if mark:
            features |= {f"{role} {name}": value for name, value in _place_and_size(mark).items()}
    return features


def _place_and_size(mark: Mark) -> _Features:
    left, top, right, bottom = mark.box
    return {
        "camera": mark.camera,
        "across": (left + right) / 2,
        "off centre": abs(left + right - 1) / 2,
        "bottom": bottom,
        "width": right - left,
        "height": bottom - top,
    }
