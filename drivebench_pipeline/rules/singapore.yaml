# Where Singapore differs from the generic rules. Written by a language model, and no legal reference.
jurisdiction: SG
name: Singapore
authority: Traffic Police and the Land Transport Authority
driving_side: left
speed_unit: km/h
locations: ["singapore*", "sg-*"]
rules:
  - rule_id: SG-RED
    name: Red light, with no turn unless signed
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: The signal for your lane and direction is red.
    required_action: >-
      Wait behind the line. Turn left only on a green arrow, or where a sign allows it, and then after stopping and
      giving way to pedestrians and to traffic from the right.
    sign_names: [Left Turn on Red]
    overrides: [GEN-RED]
  - rule_id: SG-ZEBRA
    name: Zebra crossings
    priority: 1
    category: PEDESTRIAN_SAFETY
    when_to_apply: Someone is on a zebra crossing or waiting to use it, as on many left-turn slip roads.
    required_action: Stop for them. Do not overtake or park beside the zigzag lines.
    vision_cues: [amber globes on striped poles, zigzag lines]
    related_rules: [GEN-CROSSING]
  - rule_id: SG-RIGHT-TURN
    name: Right turns at lights
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: You turn right, across oncoming traffic.
    required_action: >-
      Where there are red, amber and green arrows, turn on the green arrow only. Elsewhere, on green, wait in the
      turning pocket for oncoming traffic and pedestrians.
    vision_cues: [dashed pocket inside the junction, arrow signals]
    overrides: [GEN-TURN-ACROSS]
  - rule_id: SG-FROM-RIGHT
    name: Priority from the right
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: You reach a roundabout, or an uncontrolled junction of equal roads.
    required_action: Give way to traffic from your right. Roundabouts run clockwise.
    related_rules: [GEN-GIVE-WAY]
  - rule_id: SG-YELLOW-BOX
    name: Yellow boxes
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: A yellow box with a cross is painted ahead.
    required_action: Stay out until your exit is free, unless you are waiting to turn and block nobody.
    related_rules: [GEN-KEEP-CLEAR]
  - rule_id: SG-BUS-BAY
    name: Buses leaving a bay
    priority: 2
    category: ROAD_USER_INTERACTION
    when_to_apply: A bus pulls out of a bay that has give-way markings beside it.
    required_action: Stop at the give-way line, outside the yellow box, and let it out.
  - rule_id: SG-LIMIT
    name: Speed limits
    priority: 3
    category: SPEED_REGULATION
    when_to_apply: Always.
    required_action: Keep to 50 km/h unless signs say otherwise. Zones for schools and older people are slower.
    overrides: [GEN-LIMIT]
  - rule_id: SG-KEEP-LEFT
    name: Keep left
    priority: 4
    category: LANE_DISCIPLINE
    when_to_apply: You are neither overtaking nor about to turn right.
    required_action: Use the left lane, and overtake on the right. Never cross double white lines.
  - rule_id: SG-BUS-LANE
    name: Bus lanes
    priority: 4
    category: LANE_DISCIPLINE
    when_to_apply: A bus lane is in its hours of operation.
    required_action: Keep out, except along the dotted stretch before a turn.
    vision_cues: [solid yellow lane line, with a red line beside it for a full-day lane]
  - rule_id: SG-YELLOW-LINES
    name: Kerbside lines
    priority: 6
    category: PARKING_AND_STOPPING
    when_to_apply: Double yellow lines run along the kerb.
    required_action: Do not park. Where they zigzag, do not stop at all.
