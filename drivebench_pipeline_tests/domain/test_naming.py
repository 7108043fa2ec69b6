import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drivebench_pipeline.domain.naming import describe, in_first_person, mentioned, unambiguous_names
from drivebench_pipeline.domain.records import Agent, BackgroundTrack, State
from drivebench_pipeline.domain.tasks import ObservedAgent

KEY = {"scene_id": "scene", "sample_id": "SAMPLED_0", "track_id": None}


def agent(label, x_m, y_m, yaw_rad=0.0, speed_mps=0.0, **fields):
    kind = label.split("_")[0]
    fields = {"visibility": 0.8, "visible_in": ["cam_front"], "length_m": 4.5} | fields
    pose = {"x_m": x_m, "y_m": y_m, "yaw_rad": yaw_rad, "speed_mps": speed_mps}
    return Agent(**KEY, label=label, category=kind, agent_class=kind, **pose, **fields)


def background(kind, x_m, y_m, category=None, visible_in=("cam_front",)):
    states = [State(t_s=0, x_m=x_m, y_m=y_m, yaw_rad=0, speed_mps=0)]
    return BackgroundTrack(
        **KEY,
        category=category or kind,
        agent_class=kind,
        reason="hidden",
        visible_in=visible_in,
        states=states,
    )


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (agent("bus_1", 20, -5), "the bus ahead on your right"),
        (agent("car_1", 15, 0.4), "the car directly ahead"),
        (agent("car_1", 20, -2.2, yaw_rad=-0.2, speed_mps=4), "the car directly ahead"),
        (agent("car_1", 36, -3.5, speed_mps=9), "the car ahead on your right"),
        (agent("pedestrian_1", 3, 6), "the pedestrian to your left"),
        (agent("truck_1", -12, 0), "the truck directly behind you"),
        (agent("construction_1", -12, -5), "the construction vehicle behind you on your right"),
        (agent("bicycle_1", 9, 3, speed_mps=4), "the cyclist ahead on your left"),
        (agent("bicycle_1", 9, 3), "the bicycle ahead on your left"),
    ],
)
def test_describes_kind_and_place(seen, words):
    assert describe(seen) == describe(ObservedAgent.model_validate(seen, from_attributes=True)) == words


def test_a_name_says_no_more_than_it_must():
    lead, beside, far = agent("car_1", 15, 0), agent("car_2", 12, 4), agent("car_3", 24, 4)
    assert unambiguous_names([lead]) == {"car_1": "the car up ahead"}
    assert unambiguous_names([lead, beside, far]) == {
        "car_1": "the car directly ahead",
        "car_2": "the nearest car ahead on your left",
    }


def test_motion_tells_neighbours_apart():
    left, right = (
        agent("pedestrian_1", 15, 0.5, -math.pi / 2, 1.3),
        agent("pedestrian_2", 15, 0, math.pi / 2, 1.3),
    )
    oncoming, still = agent("car_1", 20, 4, math.pi, 8), agent("car_2", 20, 7)
    assert unambiguous_names([left, right, oncoming, still]) == {
        "pedestrian_1": "the pedestrian walking left to right up ahead",
        "pedestrian_2": "the pedestrian walking right to left up ahead",
        "car_1": "the oncoming car up ahead",
        "car_2": "the stationary car up ahead",
    }


@pytest.mark.parametrize(
    "crowd",
    [
        [agent("pedestrian_1", 15, 4), agent("pedestrian_2", 16, 5)],
        [agent("car_1", 15, 4, visibility=0.4)],
        [agent("car_1", 0, 8, visible_in=[])],
        [agent("car_1", 50, 0)],
        [agent("bicycle_1", 15, 4), agent("motorcycle_1", 15, 5)],
        [agent("car_1", 15, 4, length_m=5.2), agent("truck_1", 15, 7, length_m=5.8)],
    ],
)
def test_what_is_unclear_or_could_be_mistaken_gets_no_name(crowd):
    assert unambiguous_names(crowd) == {}


def test_background_in_view_counts_and_background_out_of_view_does_not():
    car = agent("car_1", 20, 4)
    assert unambiguous_names([car], [background("car", 21, 7)]) == {}
    assert unambiguous_names([car], [background("car", 21, 7, visible_in=[])]) == {
        "car_1": "the car up ahead"
    }
    rack = background("obstacle", 20, 5, category="static_object.bicycle_rack")
    assert unambiguous_names([agent("bicycle_1", 20, 4)], [rack]) == {}


def test_the_driver_says_my():
    assert in_first_person("the car behind you on your left") == "the car behind me on my left"


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["car", "truck", "pedestrian"]),
            st.floats(-30, 30),
            st.floats(-12, 12),
            st.floats(-math.pi, math.pi),
            st.none() | st.floats(0, 3),
        ),
        max_size=9,
    )
)
def test_an_unambiguous_name_leads_back_to_its_agent(poses):
    crowd = [agent(f"{kind}_{n}", *pose) for n, (kind, *pose) in enumerate(poses)]
    for label, name in unambiguous_names(crowd).items():
        for text in (f"Is {name.upper()} slowing you?", f"I see {in_first_person(name)}."):
            assert [found.label for found in mentioned(text, crowd).values()] == [label]


def test_a_car_behind_another_has_no_name_whatever_its_annotation_says():
    screen, hidden = agent("car_1", 7, 3, width_m=1.9), agent("car_2", 20, 10, math.pi, 8)
    assert unambiguous_names([screen, hidden]).keys() == {"car_1"}
    assert "bus_1" in unambiguous_names([screen, agent("bus_1", 20, 10)])


def test_a_car_that_is_only_annotated_a_moment_later_can_still_be_confused():
    late = background("car", 21, 7, visible_in=[])
    late = late.model_copy(update={"states": [late.states[0].model_copy(update={"t_s": 0.5})]})
    assert unambiguous_names([agent("car_1", 20, 4)], [late]) == {}
