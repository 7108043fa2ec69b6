from dataclasses import replace

import numpy as np
import pytest

from drivebench_pipeline.errors import InputError
from drivebench_pipeline.simulation.synthetic.cameras import unhidden_shares
from drivebench_pipeline.simulation.synthetic.controller import CAUSE_THRESHOLD_M
from drivebench_pipeline.simulation.synthetic.drives import demo_drives, generate
from drivebench_pipeline.simulation.synthetic.scenarios import SCENARIOS, actor
from drivebench_pipeline.simulation.synthetic.world import EGO_HALF_WIDTH_M, EGO_NOSE_M, ActorShape

SEEDS = range(12)


def causes(drive):
    return [(track_id, cause) for truth in drive.truth.values() for track_id, cause in truth.causes.items()]


@pytest.mark.parametrize(
    ("scenario", "roles"),
    [
        ("braking_lead", {"lead"}),
        ("crossing_pedestrian", {"crossing"}),
        ("cut_in", {"cutting_in"}),
        ("redundant_causes", {"crossing"}),
        ("kerb_pedestrian", set()),
        ("parked_car", set()),
        ("unexplained_stop", set()),
        ("yielding_lead", {"lead"}),
        ("blocked_lane", {"lead", "blocking"}),
        ("walk_signal", {"crossing"}),
    ],
)
def test_only_the_scripted_road_users_turn_out_to_be_causes(scenario, roles):
    for drive in (generate(seed, scenario) for seed in SEEDS):
        assert {drive.actors[track_id].role for track_id, _ in causes(drive)} == roles
        assert all(cause.effect_m >= CAUSE_THRESHOLD_M for _, cause in causes(drive))
        assert any(truth.held_by_signal for truth in drive.truth.values()) == (scenario == "unexplained_stop")


def test_redundant_causes_are_found_as_a_pair():
    found = [pair for seed in SEEDS for pair in causes(generate(seed, "redundant_causes"))]
    pairs = {(track_id, *cause.redundant_with) for track_id, cause in found if cause.redundant_with}
    assert len(pairs) >= len(SEEDS)
    assert all((second, first) in pairs for first, second in pairs)


def test_a_pedestrian_who_has_just_cleared_the_lane_is_triggering():
    statuses = {cause.status for seed in SEEDS for _, cause in causes(generate(seed, "crossing_pedestrian"))}
    assert statuses == {"active_sustaining", "active_triggering"}


def test_driving_again_among_the_same_hazards_repeats_the_run():
    drive = generate(3, "cut_in")
    hazards = [drive.driver.hazard(other) for other in drive.actors.values()]
    assert drive.driver.redrive(drive.run, 77, hazards) == drive.run


def test_the_ego_hits_nothing_and_stops_at_the_red_light():
    for drive in map(generate, range(70)):
        along_m = np.array(drive.run.along_m)
        for other in drive.actors.values():
            in_line = np.abs(other.across_m) < other.reach_m[1] + EGO_HALF_WIDTH_M
            abreast = np.abs(other.along_m - along_m - EGO_NOSE_M / 2) < other.reach_m[0] + EGO_NOSE_M / 2
            assert not (in_line & abreast).any()
        assert drive.signal is None or along_m[-1] + EGO_NOSE_M < drive.signal.stop_line_m


@pytest.mark.parametrize("scenario", ["yielding_lead", "blocked_lane"])
def test_a_lead_slows_for_what_is_before_it_and_does_not_touch_it(scenario):
    for drive in (generate(seed, scenario) for seed in SEEDS):
        heeded, lead = list(drive.actors.values())[:2]
        assert not lead.touches(heeded, 0.0)
        assert lead.velocity_mps[0].min() < lead.velocity_mps[0][0] - 1


def test_a_bus_hides_the_pedestrian_behind_it_but_not_the_one_in_front():
    bus, person = (
        ActorShape("vehicle.bus.rigid", 11, 2.5, 3.2, (0, 0, 0)),
        ActorShape("human", 0.6, 0.6, 1.7, (0, 0, 0)),
    )
    line = [("near", person, 10), ("bus", bus, 20), ("far", person, 28)]
    drive = generate(0)
    drive = replace(
        drive,
        road=replace(drive.road, curvature_per_m=0.0),
        actors={role: actor(role, body, along_m, 0.0, 0.0) for role, body, along_m in line},
    )
    near, partly, far = unhidden_shares(drive, 0)
    assert (near, far) == (1, 0)
    assert 0 < partly < 1


def test_the_demo_has_every_scenario_and_enough_scenes_for_intervals():
    drives = demo_drives()
    assert {drive.scenario for drive in drives} == set(SCENARIOS)
    assert len({drive.scene_id for drive in drives}) >= 14


def test_a_mistyped_scenario_gets_a_suggestion():
    with pytest.raises(InputError, match="cut_in"):
        generate(0, "cutin")
