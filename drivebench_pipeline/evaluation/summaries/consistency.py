"""Whether a model keeps its choice when a question is asked in another way."""

from collections import defaultdict
from collections.abc import Iterator
from operator import itemgetter
from statistics import fmean
from typing import Literal

from drivebench_pipeline.domain.questions import LETTERS
from drivebench_pipeline.domain.rows import BASE_VARIANT
from drivebench_pipeline.domain.summaries import Consistency
from drivebench_pipeline.evaluation.summaries.columns import Columns, Record
from drivebench_pipeline.evaluation.summaries.results import Results
from drivebench_pipeline.storage.table import QUESTION_KEY

_question_key = itemgetter(*QUESTION_KEY)


def consistency(results: Results) -> Iterator[Consistency]:
    variants = results.variants
    others: dict[Literal["rotations", "repeats"], Columns] = {
        "rotations": variants.take(variants.among("repeat", 0)),
        "repeats": variants.take(variants.among("variant", BASE_VARIANT)),
    }
    for across, rows in others.items():
        askings = defaultdict(list)
        for row in [*results.questions.records(), *rows.records()] if rows else []:
            askings[_question_key(row)].append(row)
        if groups := [group for group in askings.values() if len(group) > 1]:
            yield Consistency(
                **results.question_labels,
                across=across,
                n=len(groups),
                consistency=fmean(_is_consistent(group) for group in groups),
                always_correct=fmean(all(row["correct"] for row in group) for group in groups),
                mean_accuracy=fmean(fmean(row["correct"] for row in group) for group in groups),
            )


def _is_consistent(askings: list[Record]) -> bool:
    return all(row["predicted"] for row in askings) and len({_option(row) for row in askings}) == 1


def _option(row: Record) -> object:
    """The chosen option's distance from the correct one, which a rotation leaves alone."""
    if row["answer_format"] != "mcq":
        return row["predicted"]
    return (LETTERS.index(row["predicted"]) - LETTERS.index(row["correct_answer"])) % row["n_choices"]
