# Where California differs from the generic rules. Written by a language model, and no legal reference.
jurisdiction: US_CA
name: California
authority: California Vehicle Code
driving_side: right
speed_unit: mph
locations: ["us-ca-*", "*california*", "*palo?alto*", "pao", "*san?francisco*"]
rules:
  - rule_id: CA-EMERGENCY
    name: Emergency vehicles
    priority: 0
    category: SPECIAL_SITUATIONS
    when_to_apply: An emergency vehicle approaches with a red light and a siren.
    required_action: Pull to the right edge, clear of any intersection, and stay there until it has passed.
    overrides: [GEN-EMERGENCY]
  - rule_id: CA-RED
    name: Red light, with a right turn after stopping
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: The signal for your lane and direction is steady red.
    required_action: >-
      Stop behind the limit line. You may then turn right once pedestrians and traffic are clear, unless a sign
      forbids it or the signal is a red arrow.
    sign_names: [No Turn on Red]
    overrides: [GEN-RED]
  - rule_id: CA-FLASHING
    name: Flashing or dark signals
    priority: 1
    category: TRAFFIC_CONTROL
    when_to_apply: A signal flashes red or is out of order.
    required_action: Treat it as a stop sign. Flashing yellow only asks for caution.
    related_rules: [GEN-STOP-SIGN]
  - rule_id: CA-SCHOOL-BUS
    name: School buses
    priority: 1
    category: SPECIAL_SITUATIONS
    when_to_apply: A stopped school bus flashes red lights.
    required_action: >-
      Stop until they go out. Oncoming traffic stops too, unless the road is divided or has two or more lanes each
      way.
  - rule_id: CA-CROSSWALK
    name: Crosswalks, painted or not
    priority: 1
    category: PEDESTRIAN_SAFETY
    when_to_apply: Someone crosses at a painted crosswalk, or from corner to corner at an intersection without one.
    required_action: Yield to them, and do not pass a vehicle that has stopped for them.
    overrides: [GEN-CROSSING]
  - rule_id: CA-ALL-WAY
    name: All-way stops
    priority: 2
    category: RIGHT_OF_WAY
    when_to_apply: Every approach has a stop sign.
    required_action: Go in order of arrival. If two arrive together, the one on the right goes first.
    related_rules: [GEN-STOP-SIGN]
  - rule_id: CA-LIMIT
    name: Speed limits
    priority: 3
    category: SPEED_REGULATION
    when_to_apply: Always.
    required_action: >-
      Go no faster than is safe, whatever is posted. Unless signs say otherwise, keep to 25 mph in residential and
      business districts, and to 15 mph in alleys and at blind uncontrolled intersections.
    overrides: [GEN-LIMIT]
  - rule_id: CA-CYCLIST
    name: Passing cyclists
    priority: 4
    category: ROAD_USER_INTERACTION
    when_to_apply: You catch up with someone on a bicycle.
    required_action: Move to another lane if one is free, and leave at least three feet.
    overrides: [GEN-CYCLIST]
  - rule_id: CA-DOUBLE-YELLOW
    name: Double yellow lines
    priority: 4
    category: LANE_DISCIPLINE
    when_to_apply: Two solid yellow lines separate you from oncoming traffic.
    required_action: Do not pass across them. You may cross one pair to turn left.
    related_rules: [GEN-LANE]
  - rule_id: CA-BIKE-LANE
    name: Turning right beside a bike lane
    priority: 5
    category: TURNING_AND_MANEUVERING
    when_to_apply: You turn right from a street with a painted bike lane.
    required_action: Yield to cyclists, merge into their lane within the last 200 feet, and turn from there.
    related_rules: [GEN-TURN-PEOPLE]
  - rule_id: CA-CURB
    name: Red curbs
    priority: 6
    category: PARKING_AND_STOPPING
    when_to_apply: The curb is painted red.
    required_action: Do not stop or park beside it.
