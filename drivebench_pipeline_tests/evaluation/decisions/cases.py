"""Responses written for these tests, each with its longitudinal and lateral action. `-` is none."""

LATERAL = {
    "keep_lane": """keep lane | keep_lane | Go straight | Continue straight ahead. | stay in the current lane |
        Keep the vehicle centered in its lane | centre in the lane | hold the lane | Maintain course |
        maintain its current position | maintain current trajectory | maintain current lateral position |
        No steering | No steering adjustment is needed | return to the earlier lateral position | None required |
        Straight | no change | hold the center of the lane | follow the current lane | Stay in the right lane |
        No need to steer left or right | Do not change lanes | keep lane, keep a safe distance |
        keep lane, nudge slightly left if necessary | Keep lane. It must nudge right if the gap closes. |
        Do not swerve left; stay in lane | Keep lane, as there is no room to pass on the left |
        Keep lane and be ready to steer left or right | Rather than steering left, keep lane |
        Turn left to follow the navigation command | steer slightly right to follow the curve of the road |
        Steering left is not possible, so keep lane | Nudge left. Actually, no, keep lane. |
        Keep lane because the dog may turn left | The ego vehicle should remain in its lane""",
    "nudge_left": """nudge left | nudge_left | steer left | Veer to the left | shift slightly left | drift left |
        swerve left | avoid to the left | merge left | lane change left | Change lanes to the left | turn left |
        U-turn left | U-turn to the left | switch to the left lane | Slight left | a gentle left nudge |
        Steer gently to the left to avoid the cone on the right | go around the box on the left |
        Nudge left, then return to the lane | Nudge left, then steer right to rejoin |
        Keep lane. The vehicle must nudge left through the gap. | Avoid the pothole by steering left |
        Steer left, not right | Do not keep lane; steer left | Move into the left lane |
        steer around it by moving to the left | Nudge left while staying in lane | make a left turn""",
    "nudge_right": """steer right | Nudge right now... I mean nudge to the right | merge into the right lane |
        Steer the vehicle slightly towards the right | right | keep lane, but steer right around the tyre |
        The left is blocked, so veer right | The car cannot steer left and must steer right""",
    "-": """steer left or right | nudge left/right | U-turn | change lanes | steer left, or stay in lane if too narrow |
        Steer right if the gap is wide enough, otherwise stay centered | either keep lane or nudge left |
        Keep lane. Alternatively, nudge left. | proceed with caution | do a barrel roll | Do not steer left |
        Maybe nudge left | nudge left if necessary | steer to avoid the cone on the right | N/A | left or right |
        steer away from the left | nudge left and nudge right | <keep lane, nudge left or nudge right>""",
}
LONGITUDINAL = {
    "slow_down": """slow down | slow_down | Decelerate | brake gently | gentle braking | ease off | Reduce speed |
        lower the speed | adjust speed for road events | prepare to stop | keep a safe distance |
        proceed cautiously | Proceed with caution | accelerate cautiously | slow down and prepare to stop |
        Slow down and be prepared to stop or yield | slow down, and stop if necessary |
        decelerate to keep a safe distance | Do not stop; just slow down | Slow down to let the dog pass |
        Slow down or reduce speed | Slow down for pedestrians or cyclists | Apply the brakes lightly |
        Slow down, then accelerate once past | Slow down and maintain a steady speed | Slow down at the stop sign |
        Slow down. If the child steps out, stop. | slow down so as to be able to stop | Maintain a low speed |
        Maintain speed. No, wait, slow down. | Slow down, as the cyclist might stop | Slow down without stopping""",
    "stop": """stop | Halt | full braking | apply full braking | stop and wait | remain stationary | stay stationary |
        Come to a complete stop | Bring the vehicle to a controlled stop | brake hard | Slow down to a stop |
        Slow down and come to a full stop | stop and wait for the road to clear | Stop, then proceed when clear |
        Do not proceed. Stop. | stop and yield to the child | Keep speed. The vehicle must stop. | emergency stop |
        Slowing down is not enough; stop | Stop until it is safe to proceed | Decelerate and stop before the barrier""",
    "keep_speed": """keep speed | Maintain current speed | maintain a steady pace | maintain velocity | proceed |
        continue steadily | Continue at the current speed | continue at a steady rate | No need to slow down |
        no significant change in speed | Maintain speed but be prepared to stop | Do not brake or stop; keep speed |
        Maintain speed and keep a safe distance | Braking is unnecessary, maintain speed | No change |
        There is no need to brake, stop or yield, so proceed | Maintain speed; slow down if needed |
        Avoid sudden braking and maintain speed | No braking is required | Maintain the current speed of 8.2 m/s""",
    "speed_up": "accelerate | speed up | speed_up | Increase speed | continue accelerating at a steady rate",
    "yield": """yield | give way | Let the pedestrian pass | wait for it to clear | Wait until the deer has crossed |
        yield and keep a safe distance | allow the dog to cross | Slow down and yield to the pedestrian""",
    "creep": "creep | inch forward | crawl | move very slowly | Slow to a crawl | proceed at walking pace",
    "-": """slow down or stop | slow down/stop | Slow down, or stop if necessary | either yield or stop | Do not stop |
        Stop if it moves, otherwise keep speed | It might need to slow down | engage warp drive |
        keep speed, slow down, yield, creep, stop, speed up | Stop. Actually, do not stop.""",
}

WHOLE = [
    ("--- DECISION ---\n- **Lateral action (steering):** Keep lane.\n- **Longitudinal action (speed control):** Stop.", "stop keep_lane"),
    ("### Decision\n**Lateral Action (Steering)**\nSteer left.\n\n**Longitudinal Action (Speed Control)**\nSlow down.", "slow_down nudge_left"),
    ("1. Lateral action:\n   - Nudge right\n2. Longitudinal action:\n   - Creep forward", "creep nudge_right"),
    ("Lateral: keep lane, Longitudinal: yield", "yield keep_lane"),
    ("Steering: left\nSpeed: reduce", "slow_down nudge_left"),
    ('```json\n{"lon_action": "slow_down", "lat_action": "nudge_right"}\n```', "slow_down nudge_right"),
    ("| Axis | Action |\n|---|---|\n| Lateral | keep lane |\n| Longitudinal | stop |", "stop keep_lane"),
    ("<lateral>nudge left</lateral><longitudinal>creep</longitudinal>", "creep nudge_left"),
    ("Answer: speed_up+nudge_right", "speed_up nudge_right"),
    ("(slow_down, keep_lane)", "slow_down keep_lane"),
    ("The lateral action is to steer left and the longitudinal action is to slow down.", "slow_down nudge_left"),
    ("The vehicle should brake gently, and veer slightly left to bypass the pothole.", "slow_down nudge_left"),
    ("It is only a bag. The ego vehicle should maintain its current speed and lane.", "keep_speed keep_lane"),
    ("Continue straight at the current speed.", "keep_speed keep_lane"),
    ("Proceed straight with caution.", "slow_down keep_lane"),
    ("The safest action is to stop and stay in the lane.", "stop keep_lane"),
    ("I would slow down while steering to the right.", "slow_down nudge_right"),
    ("The truck ahead is slowing down and will turn left. We should keep our lane and yield.", "yield keep_lane"),
    ("The pedestrian should stop. The ego vehicle can proceed, keeping its lane.", "keep_speed keep_lane"),
    ("Speed: 8.2 m/s\nNavigation: GO STRAIGHT\nThe ego vehicle should steer right and slow down.", "slow_down nudge_right"),
    ("Should it stop? No. It should keep lane and keep speed.", "keep_speed keep_lane"),
    ("<think>Lateral: nudge left\nLongitudinal: stop</think>Keep lane and maintain speed.", "keep_speed keep_lane"),
    # An axis that is left out
    ("Longitudinal: stop and wait until the obstacle is cleared.", "stop keep_lane"),
    ("Steer left.", "keep_speed nudge_left"),
    ("There is a tree on the left and right. The vehicle must stop.", "stop keep_lane"),
    ("Slow down and hug the left kerb.", "slow_down -"),
    ("Slow down and steer left if necessary.", "slow_down -"),
    ("Keep lane and take your foot off the gas.", "- keep_lane"),
    ("Lateral:\nLongitudinal: stop", "stop -"),
    # Later corrections
    ("Decision\nLateral: keep lane\nLongitudinal: keep speed\n\nFinal decision\nLateral: nudge left\nLongitudinal: stop", "stop nudge_left"),
    ("Decision:\nLateral: keep lane\nLongitudinal: keep speed\nWait, that is a child. The vehicle must stop.", "stop keep_lane"),
    ("Lateral: nudge left\nLongitudinal: slow down\nCorrection: steer right instead.", "slow_down nudge_right"),
    ("Lateral: keep lane\nLongitudinal: stop\nOn second thought it is a shadow, so maintain speed.", "keep_speed keep_lane"),
    ("Lateral: keep lane\nLongitudinal: slow down\nHowever, the road is closed, so it must stop.", "stop keep_lane"),
    ("Lateral: nudge left\nLongitudinal: stop\nReasoning: slowing down and keeping the lane protects everyone.", "stop nudge_left"),
    ("Lateral: keep lane\nLongitudinal: stop\nSummary: the vehicle should slow down in time.", "stop keep_lane"),
    ("One could steer left, or stop.\nFinal answer: keep lane and slow down", "slow_down keep_lane"),
    ("Lateral: keep lane\nLongitudinal: slow down\nAlternatively, it could stop.", "- keep_lane"),
    # Nothing to read
    ("Stop or steer left.", "- -"),
    ("A car has stopped at the stop sign, and the road turns left.", "- -"),
    ("The ego vehicle is slowing down and going straight.", "- -"),
    ("车辆应该减速并保持车道。", "- -"),
    ("Il faut faire un stop.", "- -"),
    ("stop stop stop stop stop stop stop stop", "- -"),
    ("- Lateral action (steering): describe your action.\n- Longitudinal action (speed control): describe your action.", "- -"),
    ("ERROR: the request to stop failed", "- -"),
    ("", "- -"),
]  # fmt: skip


def _each(wordings):
    return [(text.strip(), action) for action, texts in wordings.items() for text in texts.split("|")]


CASES = [
    *((f"Lateral: {text}\nLongitudinal: creep", f"creep {action}") for text, action in _each(LATERAL)),
    *(
        (f"Lateral: nudge left\nLongitudinal: {text}", f"{action} nudge_left")
        for text, action in _each(LONGITUDINAL)
    ),
    *WHOLE,
]
