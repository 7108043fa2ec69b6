import pytest

from drivebench_pipeline.domain.forms import FORMS, ROLES, recognise


@pytest.mark.parametrize("form", FORMS, ids=lambda form: form.name)
@pytest.mark.parametrize("on_foot", [False, True])
def test_every_text_is_recognised_as_its_own_form_and_polarity(form, on_foot):
    for inverted in (False, True)[: len(form.texts)]:
        text = form.text("the bus ahead on your right", on_foot=on_foot, inverted=inverted)
        assert recognise(text) == (form, inverted)
        assert not (form.is_binary and " or " in text)


def test_other_wording_is_not_recognised():
    assert recognise("Is the crosswalk the reason that you are slowing down?") is None


def test_the_roles_are_equally_long():
    assert len({len(role) for role in ROLES}) == 1
