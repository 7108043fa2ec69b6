import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.project import Project
from drivebench_pipeline.rules.book import rule_sources, rules_for
from drivebench_pipeline_tests.support.projects import write_project

RULE = {
    "rule_id": "MY-TRAM",
    "name": "Trams – go first",
    "priority": 2,
    "category": "RIGHT_OF_WAY",
    "when_to_apply": "A tram crosses.",
    "required_action": "Wait.",
}


def project_with(root, **files):
    write_project(root, sources={})
    (root / "rules").mkdir(exist_ok=True)
    for name, content in files.items():
        text = (
            content
            if isinstance(content, str)
            else yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        )
        (root / "rules" / f"{name}.yaml").write_text(text, encoding="utf-8")
    return Project(root)


@pytest.mark.parametrize(
    ("location", "red_light", "place"),
    [
        ("singapore-onenorth", "SG-RED", "Traffic keeps left"),
        ("sg-one-north", "SG-RED", "km/h"),
        ("PAO", "CA-RED", "California"),
        ("us-ca-palo-alto", "CA-RED", "Traffic keeps right"),
        ("boston-seaport", "GEN-RED", ""),
        ("us-nv-las-vegas-strip", "GEN-RED", ""),
        (None, "GEN-RED", ""),
    ],
)
def test_a_location_chooses_its_rules_and_regional_ones_override(tmp_path, location, red_light, place):
    book = rules_for(project_with(tmp_path), location)
    assert book.ids & {"GEN-RED", "SG-RED", "CA-RED"} == {red_light}
    assert "GEN-FOLLOW" in book.ids
    assert place in book.place and bool(place) == bool(book.place)
    assert [rule.priority for rule in book.rules] == sorted(rule.priority for rule in book.rules)


def test_the_packaged_files_load_and_say_who_wrote_them(tmp_path):
    sources = rule_sources(project_with(tmp_path))
    assert {source.content.jurisdiction for source in sources} == {"GENERIC", "SG", "US_CA"}
    assert all("no legal reference" in source.document.path.read_text("utf-8") for source in sources)


def test_a_project_adds_replaces_and_removes_rules(tmp_path):
    project = project_with(
        tmp_path,
        everywhere={"rules": [RULE, RULE | {"rule_id": "GEN-FOLLOW"}], "remove": ["GEN-LIGHTS"]},
        singapore={"jurisdiction": "sg", "rules": [RULE | {"rule_id": "SG-RED"}], "remove": ["SG-LIMIT"]},
        boston={
            "jurisdiction": "US_MA",
            "name": "Massachusetts",
            "locations": ["Boston*"],
            "rules": [RULE | {"rule_id": "MA-1", "overrides": ["MY-TRAM"]}],
        },
        empty="",
    )
    boston, singapore = rules_for(project, "boston-seaport"), rules_for(project, "singapore-queenstown")
    assert boston.ids & {"MA-1", "MY-TRAM", "GEN-LIGHTS"} == {"MA-1"}
    assert boston.place == "This drive is in Massachusetts."
    assert singapore.ids & {"MA-1", "MY-TRAM", "SG-LIMIT", "GEN-LIMIT"} == {"MY-TRAM", "GEN-LIMIT"}
    assert singapore.lines(["SG-RED", "GEN-FOLLOW"]) == [
        f"[{name}] Trams – go first (priority 2, right of way). When: A tram crosses. Do: Wait."
        for name in ("GEN-FOLLOW", "SG-RED")
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_read_alike_however_they_were_saved(tmp_path, encoding):
    clean = rules_for(project_with(tmp_path, mine={"rules": [RULE]}), None)
    path = tmp_path / "rules" / "mine.yaml"
    path.with_name("Mine.YML").write_bytes(path.read_text("utf-8").replace("\n", "\r\n").encode(encoding))
    path.rename(path.with_name("mine.yaml.bak"))
    path.with_name("._mine.yaml").write_bytes(b"\0\5\x16\7")
    assert rules_for(Project(tmp_path), None) == clean


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rules:\n  - name: a: b\n", "line 2: is not valid YAML"),
        ([RULE], "Put the list under the key `rules:`"),
        ({"rules": [RULE | {"priority": 9}]}, r"line 4 \(rules.0.priority\).*8"),
        ({"rules": [RULE | {"category": "RIGHT_OF_WEY"}]}, "Did you mean 'RIGHT_OF_WAY'"),
        ({"rules": [RULE | {"vision_cue": []}]}, "Did you mean 'vision_cues'"),
        ({"rules": [RULE | {"rule_id": "my tram"}]}, "letters, digits"),
        ({"rules": [RULE | {"name": " "}]}, r"rules.0.name"),
        ({"rules": [RULE, dict(RULE)]}, "line 8.*repeats the id 'MY-TRAM' of .*line 2"),
        ({"rules": [RULE | {"overrides": ["GEN-REDD"]}]}, "Did you mean 'GEN-RED'"),
        ({"rules": [RULE | {"overrides": ["MY-TRAM"]}]}, "cannot override itself"),
        (
            {"rules": [RULE | {"overrides": ["B"]}, RULE | {"rule_id": "B", "overrides": ["MY-TRAM"]}]},
            "cannot override itself",
        ),
        ({"rules": [RULE | {"rule_id": "SG-RED"}]}, "put `jurisdiction: SG`"),
        ({"remove": ["NOTHING"]}, "no rule is called 'NOTHING'"),
        ({"jurisdiction": "US_MA", "rules": [RULE]}, "applies nowhere.*needs `locations`"),
        ({"locations": ["boston*"], "rules": [RULE]}, "`jurisdiction` of its own"),
    ],
)
def test_a_faulty_file_is_named_with_its_place_and_remedy(tmp_path, content, message):
    with pytest.raises(InputError, match=f"mine.yaml.*{message}"):
        rules_for(project_with(tmp_path, mine=content), None)


@settings(max_examples=40)
@given(
    field=st.sampled_from([*RULE, "overrides"]),
    value=st.none() | st.integers() | st.text() | st.lists(st.text()),
)
def test_no_value_gives_a_traceback(tmp_path, field, value):
    with contextlib.suppress(InputError):
        lines = rules_for(project_with(tmp_path, mine={"rules": [RULE | {field: value}]}), None).lines()
        assert all("\n" not in line for line in lines)
