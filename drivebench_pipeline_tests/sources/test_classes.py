import pytest

from drivebench_pipeline.config.sources import KINDS
from drivebench_pipeline.errors import InputError
from drivebench_pipeline.sources.classes import known_class
from drivebench_pipeline_tests.support import argoverse2, nuscenes, openscene


def from_nuscenes(folder, **options):
    tables = nuscenes.Tables()
    tables.scene("scene-1")
    tables.thing("scene-1", "lead", 20, 0, category="Van")
    return next(iter(tables.read(folder, **options).values()))


def from_argoverse2(folder, **options):
    return argoverse2.Log().thing("lead", 20, 0, "Van").read(folder, **options)


def from_openscene(folder, **options):
    openscene.write_log(folder / "data", openscene.frames(things=[("lead", "Van", 20, 0, 5)]))
    return openscene.read_logs(folder, **options)[openscene.SCENE]


@pytest.mark.parametrize("read", [from_nuscenes, from_argoverse2, from_openscene])
def test_an_unknown_class_is_refused_until_the_entry_says_what_it_is(read, tmp_path):
    with pytest.raises(InputError, match=r"unknown classes: 'Van'.*`classes: \{Van: car\}`"):
        read(tmp_path / "a")
    (agent,) = read(tmp_path / "b", classes={"van": "truck"}).samples[0].agents
    assert (agent.label, agent.category) == ("truck_1", "Van.truck")
    assert not read(tmp_path / "c", classes={"Van": "obstacle"}).samples[0].agents


def test_no_kind_gives_a_name_another_class_than_the_others_do():
    for kind in KINDS.values():
        for ours, names in kind.class_names.items():
            assert {known_class(name) for name in names.split()} == {ours}


def test_a_stroller_is_a_pedestrian_in_every_dataset():
    assert known_class("STROLLER") == known_class("human.pedestrian.stroller") == "pedestrian"
