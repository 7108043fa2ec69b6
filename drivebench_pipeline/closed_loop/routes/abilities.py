"""Which scenario types test which of Bench2Drive's five abilities."""

_OBSTACLES = ("Accident", "ConstructionObstacle", "HazardAtSideLane", "ParkedObstacle")
_MERGING_AT_JUNCTIONS = {
    "CrossingBicycleFlow",
    "EnterActorFlow",
    *(
        f"{junction}SignalizedJunction{turn}"
        for junction in ("", "Non")
        for turn in ("LeftTurn", "RightTurn", "LeftTurnEnterFlow")
    ),
}
_BRAKING_AT_JUNCTIONS = {
    *("BlockedIntersection", "OppositeVehicleRunningRedLight", "OppositeVehicleTakingPriority"),
    *("PedestrianCrossing", "VehicleTurningRoute", "VehicleTurningRoutePedestrian"),
}

TRAFFIC_SIGNS = "Traffic_Signs"
ABILITIES = {
    "Overtaking": {*_OBSTACLES, *(f"{name}TwoWays" for name in (*_OBSTACLES, "VehicleOpensDoor"))},
    "Merging": {
        *_MERGING_AT_JUNCTIONS,
        *("HighwayCutIn", "HighwayExit", "InterurbanActorFlow", "InterurbanAdvancedActorFlow"),
        *("MergerIntoSlowTraffic", "MergerIntoSlowTrafficV2", "ParkingExit", "SequentialLaneChange"),
    },
    "Emergency_Brake": {
        *_BRAKING_AT_JUNCTIONS,
        *("ControlLoss", "DynamicObjectCrossing", "HardBreakRoute", "ParkingCrossingPedestrian"),
        *("ParkingCutIn", "StaticCutIn"),
    },
    "Give_Way": {"InvadingTurn", "YieldToEmergencyVehicle"},
    TRAFFIC_SIGNS: {
        *_MERGING_AT_JUNCTIONS,
        *_BRAKING_AT_JUNCTIONS,
        *("T_Junction", "VanillaNonSignalizedTurn", "VanillaNonSignalizedTurnEncounterStopsign"),
        *("VanillaSignalizedTurnEncounterGreenLight", "VanillaSignalizedTurnEncounterRedLight"),
    },
}
