import pytest

from drivebench_pipeline.config.schema import load_config
from drivebench_pipeline.errors import InputError

CLEAN = """\
sources:
  nusc: {kind: nuscenes, path: "données/nu scenes"}
models:
  mine:
    kind: openai
    model: my-vlm
budget_usd: 20
"""


def load(tmp_path, content):
    (tmp_path / "drivebench.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_config(tmp_path)


def refusal(tmp_path, content):
    with pytest.raises(InputError) as caught:
        load(tmp_path, content)
    return str(caught.value)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("20", '"20"'),
        "---\n# a comment\n\n" + CLEAN + "judge:\nscoring:\n\n",
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN.replace("budget_usd", "budget"), ["line 7", "unknown key 'budget'", "'budget_usd'?"]),
        (CLEAN.replace("sources", "source"), ["line 1", "'sources'?"]),
        (CLEAN.replace("path", "pth"), ["line 2", "sources.nusc.pth", "'path'?"]),
        (CLEAN.replace("    model:", "    concurency: 2\n    model:"), ["line 6", "'concurrency'?"]),
        (CLEAN.replace("nuscenes", "nuscene"), ["line 2", "unknown kind", "'nuscenes'?"]),
        (CLEAN.replace("kind: openai", "knd: openai"), ["unknown key 'knd'", "'kind'?"]),
        (CLEAN + "judge: {kind: openai, model: m, bse_url: x}", ["line 8", "'base_url'?"]),
        (CLEAN + "judges: {a: {kind: anthropic, model: m, bach: true}}", ["judges.a.bach", "'batch'?"]),
        (CLEAN + "judge: groundin", ["line 8", "'grounding'?"]),
        (CLEAN + "scoring: {protocl: strict}", ["'protocol'?"]),
        (CLEAN + "scoring: {protocol: upsteam}", ["'upstream'?"]),
        (CLEAN + "budget_usd: 5", ["line 8", "repeats the key 'budget_usd'"]),
        (CLEAN.replace("20", "-1"), ["line 7", "greater than or equal to 0"]),
        (CLEAN.replace("20", ".nan"), ["line 7", "finite"]),
        (CLEAN.replace("    model: my-vlm\n", ""), ["line 4", "'model' is missing"]),
        (CLEAN.replace("  mine", "\tmine"), ["line 4", "not valid YAML"]),
        (CLEAN.replace("mine", "random"), ["baseline's name"]),
        (CLEAN.replace("mine", "Random"), ["letter case"]),
        (CLEAN.replace("mine", "'NULL'"), ["reserved"]),
        (CLEAN.replace("my-vlm", "my-vlm\n    backbone: min"), ["line 7", "'mine'?"]),
        (CLEAN + "judge: grounding\njudges: {a: grounding}", ["Keep one"]),
        ("", ["'sources' is missing"]),
        ("- a list", ["should hold keys"]),
        ("sources: [a]", ["should hold keys"]),
        ("# Источники".encode("cp1251"), ["UTF-8"]),
        ("sources: " + "[" * 5000, ["nested more than 100"]),
        ("sources: &a {b: *a}", ["aliases"]),
        ("#" * 2**21, ["limit of 1 MiB"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_errors_name_the_file_the_place_and_the_remedy(tmp_path, content, expected):
    message = refusal(tmp_path, content)
    assert "drivebench.yaml" in message
    for part in expected:
        assert part in message


def test_a_key_pasted_into_the_file_is_not_echoed(tmp_path):
    message = refusal(tmp_path, CLEAN.replace("my-vlm", "my-vlm\n    api_key: sk-very-secret"))
    assert "'api_key_env'?" in message
    assert "secret" not in message


def test_names_that_look_like_numbers_stay_names(tmp_path):
    assert list(load(tmp_path, CLEAN.replace("nusc:", "2024:")).sources) == ["2024"]


def test_a_missing_file_says_how_to_start(tmp_path):
    with pytest.raises(InputError, match="drivebench init"):
        load_config(tmp_path)
