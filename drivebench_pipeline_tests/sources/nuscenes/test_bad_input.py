import importlib.util
import json

import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.nuscenes.drives import official_splits
from drivebench_pipeline_tests.support.nuscenes import Tables, two_scenes
from drivebench_pipeline_tests.support.sources import messages, open_sources, read_all

GONE = object()
NAN = float("nan")
FAULTS = [
    ("scene", "{}", "log_token", "nowhere", "log_token is not in log.json"),
    ("sample", "{}/0", None, GONE, "first or last keyframe"),
    ("sample", "{}/5", None, GONE, "`next` is"),
    ("sample", "{}/5", "scene_token", "nowhere", "`next` is"),
    ("sample", "{}/5", "next", "nowhere", "`next` is nowhere"),
    ("sample", "{}/5", "timestamp", "noon", "timestamp"),
    ("sample", "{}/5", "timestamp", 1_600_000_002_000_000, "same timestamp"),
    ("sample_data", "{}/2/LIDAR_TOP", None, GONE, "no LIDAR_TOP keyframe"),
    ("sample_data", "{}/2/CAM_BACK", "calibrated_sensor_token", "nowhere", "leads to no sensor"),
    ("sample_data", "{}/2/CAM_BACK", "calibrated_sensor_token", "CAM_FRONT", "another CAM_FRONT"),
    ("sample_data", "{}/2/CAM_BACK", "filename", "../private.jpg", "not a path inside"),
    ("sample_data", "{}/2/CAM_BACK", "width", 0, "width and height"),
    ("ego_pose", "{}/2/LIDAR_TOP", None, GONE, "ego_pose.json is missing"),
    ("ego_pose", "{}/2/LIDAR_TOP", "translation", [NAN, 0, 0], "not three numbers"),
    ("ego_pose", "{}/2/LIDAR_TOP", "rotation", [0, 0, 0, 0], "not a quaternion"),
    ("calibrated_sensor", "own{}", "camera_intrinsic", [[1, 0, 0], [0, 1], [0, 0, 1]], "not 3×3"),
    ("calibrated_sensor", "own{}", "translation", None, "calibrated_sensor.json is not three numbers"),
    ("sample_annotation", "{0}/3/car{0}", "token", None, "it has no token"),
    ("sample_annotation", "{0}/3/car{0}", "sample_token", "{}/4", "another box in the same keyframe"),
    ("instance", "car{}", None, GONE, "not in instance.json"),
    ("instance", "car{}", "category_token", "nowhere", "not in category.json"),
    ("sample_annotation", "{0}/3/car{0}", "sample_token", "nowhere", "not in sample.json"),
    ("sample_annotation", "{0}/3/car{0}", "translation", [1, 2], "not three numbers"),
    ("sample_annotation", "{0}/3/car{0}", "translation", [1, "two", 3], "not three numbers"),
    ("sample_annotation", "{0}/3/car{0}", "translation", [1e300, 2, 3], "not three numbers"),
    ("sample_annotation", "{0}/3/car{0}", "size", [2, -4, 1], "positive"),
    ("sample_annotation", "{0}/3/car{0}", "rotation", {"w": 1}, "not a quaternion"),
    ("sample_annotation", "{0}/3/car{0}", "visibility_token", "9", "visibility_token"),
    ("sample_annotation", "{0}/3/car{0}", "attribute_tokens", ["nowhere"], "not in attribute.json"),
]


def test_a_broken_scene_is_reported_and_the_others_finish(tmp_path):
    tables = two_scenes()
    sound = tables.read(tmp_path)
    for number, (table, token, column, value, _) in enumerate(FAULTS):
        tables.scene(str(number)).thing(str(number), f"car{number}", 9, 0)
        own = tables.row("calibrated_sensor", "CAM_BACK") | {"token": f"own{number}"}
        tables.rows["calibrated_sensor"].append(own)
        tables.row("sample_data", f"{number}/1/CAM_BACK")["calibrated_sensor_token"] = own["token"]
        value = value.format(number) if isinstance(value, str) else value
        if value is GONE:
            tables.remove(table, token.format(number))
        else:
            tables.row(table, token.format(number))[column] = value
    tables.scene("twin").scene("other").row("scene", "other")["name"] = "twin"
    scenes = tables.read(tmp_path)
    assert {name: scenes[name] for name in sound} == sound
    for name, phrase in [*enumerate(fault[-1] for fault in FAULTS), ("twin", "also named 'twin'")]:
        scene = scenes[f"nuscenes-{name}"]
        (message,) = messages(scene, "error")
        assert phrase in message
        assert message.startswith("v1.0-mini/")
        assert not scene.samples


@pytest.mark.parametrize(
    ("table", "damage", "phrase"),
    [
        ("sample_annotation", lambda text: text[: len(text) // 2], "cut short"),
        ("sample_annotation", lambda text: text[: text.index("},") + 2], "cut short"),
        ("sample_annotation", lambda text: text[: text.index("},") + 1], "cut short"),
        ("sample_annotation", lambda text: text[: text.rindex("]", 0, -1) + 1], "near row 24: .*cut short"),
        ("sample_annotation", lambda text: "[]", "has no rows, although instance.json needs"),
        ("ego_pose", lambda text: "", "is empty"),
        (
            "ego_pose",
            lambda text: text.replace("translation", "position"),
            "no row has a usable 'translation'",
        ),
        ("sample_data", lambda text: text.replace("true", "yes", 1), "near row 1: is not valid JSON"),
        ("scene", lambda text: json.dumps({"scenes": json.loads(text)}), "not a JSON list"),
        ("scene", lambda text: "[]", "has no rows"),
        ("scene", lambda text: "[1, 2]", "no row has a usable 'token'"),
        ("sample", lambda text: "[" * 10**6 + "]" * 10**6, "nested more than 100 levels"),
        ("sample", lambda text: text[:-1] + " " * 2**16 + "," + "[" * 10**6 + "]", "not valid JSON"),
        ("sample_annotation", lambda text: text.replace("size", "extent"), "no row has a usable 'size'"),
        ("sample_annotation", lambda text: text + text, "not valid JSON"),
        ("sample_data", lambda text: text.replace("true", "false"), "no keyframe's row"),
        ("sensor", None, "is missing"),
    ],
)
def test_an_unusable_table_is_refused(tmp_path, table, damage, phrase):
    source, path = two_scenes().source(tmp_path), tmp_path / "data" / "v1.0-mini" / f"{table}.json"
    path.write_text(damage(path.read_text())) if damage else path.unlink()
    with pytest.raises(InputError, match=rf"{table}\.json.*{phrase}"):
        source.scan()


def test_deep_nesting_far_into_a_table_breaks_only_its_scene(tmp_path):
    tables = two_scenes()
    tables.row("sample_annotation", "b/3/parked").update(size="here", visibility_token="here")
    source, path = tables.source(tmp_path), tmp_path / "data" / "v1.0-mini" / "sample_annotation.json"
    path.write_text(path.read_text().replace('"here"', " " * 2**16 + "[" * 10**6 + "]" * 10**6))
    assert [len(scene.samples) for scene in read_all(source).values()] == [1, 0]


def test_versions(tmp_path):
    def version_read(path, **options):
        source = open_sources(tmp_path / "project", "nuscenes", path, **options)["it"]
        return read_all(source)["nuscenes-a"].samples[0].record.raw_files[0].partition("/")[0]

    data = two_scenes().write(tmp_path / "data", "v1.0-test")
    assert version_read(data) == "v1.0-test"
    two_scenes().write(data, "v1.0-own")
    with pytest.raises(InputError, match=r"Set `version` to one of: v1\.0-own, v1\.0-test"):
        version_read(data)
    two_scenes().write(data, "v1.0-mini")
    two_scenes().write(data, "v1.0-trainval")
    assert version_read(data) == "v1.0-trainval"
    assert version_read(data, version="mini") == version_read(data / "v1.0-mini") == "v1.0-mini"
    with pytest.raises(InputError, match=r"sources\.it\.version.*Did you mean 'v1\.0-mini'"):
        version_read(data, version="v1.0-mimi")


@pytest.mark.parametrize("location", ["boston-seaport", "synthetic-town"])
def test_without_the_devkit_real_logs_and_vector_maps_name_the_extra(tmp_path, monkeypatch, location):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "nuscenes" and find_spec(name))
    official_splits.cache_clear()
    assert Tables().scene("a", location="synthetic-town").read(tmp_path / "without maps")
    (maps := tmp_path / "data" / "maps" / "expansion").mkdir(parents=True)
    (maps / "synthetic-town.json").write_text("{}")
    with pytest.raises(InputError, match=r'pip install ".\[nuscenes\]"'):
        Tables().scene("a", location=location).read(tmp_path)
