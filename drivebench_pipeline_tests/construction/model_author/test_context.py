import re

import pytest

from drivebench_pipeline.construction.model_author.context import sample_contexts, with_room
from drivebench_pipeline.construction.records import RecordsStage, read_samples
from drivebench_pipeline.models.requests import Picture
from drivebench_pipeline.project import Project
from drivebench_pipeline_tests.construction.model_author.scenes import following
from drivebench_pipeline_tests.support.bedrock_server import BedrockServer
from drivebench_pipeline_tests.support.projects import run_stages


@pytest.fixture
def shown(project):
    def of(change=lambda sample: sample, **limits):
        with BedrockServer() as server:
            root = project(server, {"limits": limits})
        run_stages(root, [RecordsStage()])
        with Project(root) as opened:
            (partition,) = RecordsStage().partitions(opened, "toy")
            sample = change(read_samples(opened, partition)[0])
            (found,) = sample_contexts(opened, partition, with_room(opened.config.author), [sample]).values()
        return found, [part for part in found.parts if isinstance(part, Picture)]

    return of


def test_four_timesteps_of_captioned_pictures_come_first(shown):
    found, pictures = shown()
    assert len(pictures) == 20 and len({picture.slot for picture in pictures}) == 4
    assert found.parts[1] == "Front camera, 1.5 s ago:" and found.parts[-3] == "From above, now:"
    assert "Navigation command: GO STRAIGHT" in found.parts[-1] and found.has_cameras


def test_a_provider_with_less_room_loses_old_side_and_rear_views_first(shown):
    _, pictures = shown(images=12, image_px=200)
    past = [(picture.slot, picture.camera) for picture in pictures if picture.slot != "Tp0p0"]
    assert len(pictures) == 12 and max(max(picture.size_px) for picture in pictures) == 200
    assert [frame for frame in past if frame[1] not in ("cam_front", "bev")] == [("Tm0p5", "cam_front_left")]


def test_a_log_without_cameras_gets_views_from_above_and_says_so(shown):
    found, pictures = shown(lambda sample: following())
    assert [picture.camera for picture in pictures] == ["bev"] * 4 and not found.has_cameras
    state = found.parts[-1]
    assert "no camera pictures" in state
    assert "close, ahead and a little to the right; facing across to the left; standing" in state
    assert all(f"- {agent.label} (" in state for agent in following().agents)
    assert not re.search(r"(?<![_\d])\d", state)


def test_nothing_after_the_present_is_shown(shown):
    def without_a_future(sample):
        agents = [agent.model_copy(update={"future": []}) for agent in sample.agents]
        record = sample.record.model_copy(update={"future": [], "route": []})
        return sample.model_copy(update={"agents": agents, "record": record})

    assert shown(without_a_future)[0].parts == shown()[0].parts
