# Customs that hold on most roads. Written by a language model, and no legal reference.
jurisdiction: GENERIC
rules:
  - rule_id: GEN-OFFICER
    name: Directions from an officer
    priority: 0
    category: SPECIAL_SITUATIONS
    when_to_apply: A police officer, crossing guard or road worker directs traffic.
    required_action: Follow the person, whatever the lights and signs say.
    vision_cues: [raised hand, hand-held sign, high-visibility clothing in the road]
  - rule_id: GEN-EMERGENCY
    name: Emergency vehicles
    priority: 0
    category: SPECIAL_SITUATIONS
    when_to_apply: An emergency vehicle approaches with its warning lights on.
    required_action: Make room for it without stopping inside a junction.
  - rule_id: GEN-COLLISION
    name: Avoid a collision
    priority: 0
    category: VEHICLE_SAFETY
    when_to_apply: Carrying on would hit a person, a vehicle or an object.
    required_action: Brake or steer clear, whoever has priority.
  - rule_id: GEN-RED
    name: Red light
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: The signal for your lane and direction is red.
    required_action: Wait behind the stop line until it changes.
    vision_cues: [lit red lamp or arrow that faces you]
    related_rules: [GEN-AMBER, GEN-GREEN]
  - rule_id: GEN-AMBER
    name: Amber light
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: Your signal shows steady amber.
    required_action: Stop at the line, unless you are too close to do so safely.
  - rule_id: GEN-STOP-SIGN
    name: Stop sign
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: A stop sign faces your approach.
    required_action: Halt completely at the line, and go on once the way is clear.
    vision_cues: [red octagon, the word painted on the road]
  - rule_id: GEN-RAIL
    name: Level crossings
    priority: 1
    category: SPECIAL_SITUATIONS
    when_to_apply: The lights at a railway crossing flash, or its barrier is moving or down.
    required_action: Wait clear of the tracks.
  - rule_id: GEN-CROSSING
    name: People on a crossing
    priority: 1
    category: PEDESTRIAN_SAFETY
    when_to_apply: Someone is on a crossing in your path, or is stepping onto it.
    required_action: Stop short of the crossing until they have left your path.
    vision_cues: [stripes or two lines across the road]
  - rule_id: GEN-PERSON-IN-ROAD
    name: People in the road
    priority: 1
    category: PEDESTRIAN_SAFETY
    when_to_apply: Someone is in or entering your lane away from a crossing.
    required_action: Slow down, and stop if you cannot pass at a safe distance.
  - rule_id: GEN-GREEN
    name: Green light
    priority: 2
    category: TRAFFIC_CONTROL
    when_to_apply: Your signal is green.
    required_action: Go on if the way is clear. Those still crossing finish first.
    related_rules: [GEN-KEEP-CLEAR]
  - rule_id: GEN-GIVE-WAY
    name: Give way
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: You meet a give-way sign, a roundabout or a main road, or leave a driveway.
    required_action: Let traffic already there pass, stopping if need be.
    vision_cues: [triangle pointing down, broken line across the lane]
  - rule_id: GEN-TURN-ACROSS
    name: Turning across oncoming traffic
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: Your turn crosses an oncoming lane, and no green arrow protects it.
    required_action: Wait for a gap in which nobody has to brake for you.
  - rule_id: GEN-TURN-PEOPLE
    name: Turning over a crossing or cycle lane
    priority: 2
    category: PEDESTRIAN_SAFETY
    when_to_apply: People are crossing the road that you turn into, or cycling straight on beside you.
    required_action: Let them go first.
  - rule_id: GEN-KEEP-CLEAR
    name: Keep junctions clear
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: There is no room for you beyond a junction or crossing.
    required_action: Wait before it, even on green.
  - rule_id: GEN-FOLLOW
    name: Following distance
    priority: 3
    category: SPEED_REGULATION
    when_to_apply: A vehicle is ahead in your lane, or is moving into it.
    required_action: Leave enough room to stop if it brakes hard, and wait behind it in a queue.
  - rule_id: GEN-LIMIT
    name: Speed limits
    priority: 3
    category: SPEED_REGULATION
    when_to_apply: A limit is posted, or a hump or narrowing calms the road.
    required_action: Drive no faster than it allows.
  - rule_id: GEN-CONDITIONS
    name: Poor sight or grip
    priority: 3
    category: SPEED_REGULATION
    when_to_apply: Rain, fog, snow, darkness or glare shortens your view or your grip.
    required_action: Go slowly enough to stop within what you can see, and lengthen gaps.
  - rule_id: GEN-ROADWORKS
    name: Roadworks
    priority: 3
    category: SPECIAL_SITUATIONS
    when_to_apply: Cones, barriers or workers take up part of the road.
    required_action: Slow down and follow the temporary layout instead of the painted one.
  - rule_id: GEN-LANE
    name: Keep your lane
    priority: 4
    category: LANE_DISCIPLINE
    when_to_apply: Lanes are marked.
    required_action: Stay within one, follow its arrows, and do not overtake across a solid centre line.
  - rule_id: GEN-CYCLIST
    name: Passing cyclists
    priority: 4
    category: ROAD_USER_INTERACTION
    when_to_apply: You catch up with someone on a bicycle or scooter.
    required_action: Pass wide, or stay behind until you can.
  - rule_id: GEN-LANE-CHANGE
    name: Changing lanes
    priority: 5
    category: TURNING_AND_MANEUVERING
    when_to_apply: You change lanes, merge or pull out.
    required_action: Signal, and give way to whoever is in the lane that you enter.
  - rule_id: GEN-OBSTRUCTION
    name: Passing an obstruction
    priority: 5
    category: TURNING_AND_MANEUVERING
    when_to_apply: A stopped vehicle or an object takes up some or all of your lane.
    required_action: Slow down, and go round only when the lane beside it is free.
  - rule_id: GEN-PARKED
    name: Parked vehicles and stopped buses
    priority: 6
    category: PARKING_AND_STOPPING
    when_to_apply: You pass close to one.
    required_action: Leave room for a door, and be ready for it to pull out or for someone to step from behind it.
  - rule_id: GEN-LIGHTS
    name: Headlights
    priority: 7
    category: VEHICLE_SAFETY
    when_to_apply: It is dark, or visibility is poor.
    required_action: Use headlights, dipped near other traffic.
  - rule_id: GEN-ANTICIPATE
    name: People near the kerb
    priority: 8
    category: ROAD_USER_INTERACTION
    when_to_apply: Someone near the kerb could step out, or a crossing ahead is empty.
    required_action: Carry on, ready to brake.
