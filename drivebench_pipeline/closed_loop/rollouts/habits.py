"""How the built-in driver drives: six numbers, and the following law that they enter."""

from dataclasses import astuple, dataclass

import numpy as np

from drivebench_pipeline.domain.geometry import Floats


@dataclass(frozen=True)
class Habits:
    speed_share: float
    """Of the speed limit, on a free road."""
    time_gap_s: float
    standstill_gap_m: float
    acceleration_mps2: float
    braking_mps2: float
    patience: float
    """The share of its speed that it gives up behind a vehicle before it changes lane. From 1 on, never."""

    def in_style(self, style: str) -> "Habits":
        """Changed in the proportions in which the style differs from neutral."""
        triples = zip(astuple(self), astuple(STYLES[style]), astuple(NEUTRAL), strict=True)
        return Habits(*(own * styled / neutral for own, styled, neutral in triples))

    def strain(self, speed_mps: Floats, closing_mps: Floats, gap_m: Floats) -> Floats:
        """The Intelligent Driver Model's wanted gap over the actual one, squared. Above 1, it brakes."""
        closing_s = closing_mps / (2 * (self.acceleration_mps2 * self.braking_mps2) ** 0.5)
        wanted_m = self.standstill_gap_m + speed_mps * np.maximum(self.time_gap_s + closing_s, 0)
        return np.asarray((wanted_m / np.maximum(gap_m, 0.1)) ** 2)

    def pedal_mps2(self, share_of_wanted_speed: Floats | float, strain: Floats | float) -> Floats:
        free = np.maximum(self.acceleration_mps2 * (1 - share_of_wanted_speed**4), -self.braking_mps2)
        return np.asarray(np.minimum(free, self.acceleration_mps2 * (1 - strain)))


NEUTRAL = Habits(0.95, 1.5, 2.5, 1.5, 2.2, 0.4)
STYLES = {
    "aggressive": Habits(1.15, 0.8, 1.5, 2.3, 3.2, 0.25),
    "neutral": NEUTRAL,
    "conservative": Habits(0.75, 2.4, 3.5, 1.0, 1.5, 1.0),
}
INSTRUCTIONS = {
    "aggressive": "I am in a hurry. Drive briskly, and pass slower traffic where you can.",
    "neutral": "Drive as an ordinary careful driver would.",
    "conservative": "There is no rush. Drive gently, and leave plenty of room.",
}
