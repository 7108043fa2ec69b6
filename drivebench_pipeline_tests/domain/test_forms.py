import re
from collections import Counter
from itertools import product

import pytest

from drivebench_pipeline.domain import forms
from drivebench_pipeline.domain.forms import FORMS, Reading, recognise

BUS, WALKER = "the bus ahead on your right", "the pedestrian walking left to right up ahead"


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)
def test_every_text_is_read_back_as_it_was_written(form):
    for polarity in range(len(form.texts)):
        seen = form.text(forms.CLOSER, forms.THE_OTHER, seen=(BUS, WALKER), polarity=polarity)
        subject, other = forms.CLOSER * (not form.options), forms.THE_OTHER * form.names_other
        assert recognise(seen) == Reading(form, polarity, f"{BUS} and {WALKER}", subject, other)
        if not form.options:
            named = form.text(BUS, WALKER, polarity=polarity)
            assert recognise(named) == Reading(form, polarity, "", BUS, WALKER * form.names_other)


def test_no_yes_or_no_question_offers_alternatives():
    texts = [text for form in FORMS if not form.options for text in form.texts]
    assert not [text for text in texts if re.search(r"\b(or|which|what)\b(?! you see)", text.lower())]


def test_other_wording_is_not_recognised():
    assert recognise("Is the crosswalk the reason that you are slowing down?") is None


@pytest.mark.parametrize("truth", list(product([False, True], repeat=2)))
def test_whatever_the_truth_each_option_is_right_under_one_polarity(truth):
    assert sorted(forms.claims_right(truth, polarity) for polarity in range(4)) == sorted(forms.WHICH.options)


@pytest.mark.parametrize("has_effect", [False, True])
def test_whatever_the_truth_no_phrase_of_a_mirrored_pair_leans_either_way(has_effect):
    lean = Counter()
    for polarity in (first + n for first in forms.GONE.mirrors for n in (0, 1)):
        words = re.findall(r"\w+", forms.GONE.text(BUS, polarity=polarity))
        for size, start in product(range(1, 6), range(len(words))):
            lean[*words[start : start + size]] += 1 if forms.yes_or_no(has_effect, polarity) == "Yes" else -1
    assert len(lean) > 100 and not any(lean.values())
