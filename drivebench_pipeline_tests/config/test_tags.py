"""Titles, tags and patterns of models."""

import pytest

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.domain.fingerprints import fingerprint
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project, RunOptions


def configured(folder, **more):
    entries = "".join(f"  '{name}': {{kind: openai, model: m, {keys}}}\n" for name, keys in more.items())
    return load_config(folder, f"sources: {{}}\nmodels:\n{entries}")


def test_tags_and_titles_are_read_as_written_and_hashed_nowhere(tmp_path):
    config = configured(tmp_path, a="title: 1.10, tags: {step: 2000, lr: 0.5, day: 2026-05-01, ema: true}")
    assert config.models["a"].title == "1.10"
    assert config.models["a"].tags == {"step": 2000, "lr": 0.5, "day": "2026-05-01", "ema": True}
    assert fingerprint(config) == fingerprint(configured(tmp_path, a=""))


@pytest.mark.parametrize("value", ["[1, 2]", "{a: 1}", ".nan", "null"])
def test_a_tag_is_one_word_or_number(tmp_path, value):
    with pytest.raises(InputError, match=r"line 3 \(models.a.tags.step\).*one word or number"):
        configured(tmp_path, a=f"tags: {{step: {value}}}")


def test_no_two_models_are_shown_alike(tmp_path):
    titles = configured(tmp_path, a="title: Ours", b="title: Ours", c="title: random", d="title: D").titles
    shown = [titles[name] for name in ("a", "b", "c", "d", "random")]
    assert shown == ["Ours (a)", "Ours (b)", "random (c)", "D", "random"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["ckpt-*", "ckpt-1"], ["ckpt-1", "ckpt-2"]),
        (["ckpt-[1]"], ["ckpt-1"]),
        (["c[k]"], ["c[k]"]),
        (["other-*"], ["other-*"]),
    ],
)
def test_patterns_stand_for_the_models_that_they_match(tmp_path, typed, meant):
    config = configured(tmp_path, **dict.fromkeys(["ckpt-1", "ckpt-2", "c[k]", "ck"], ""))
    assert Project(tmp_path, RunOptions(models=typed), config).options.models == meant
