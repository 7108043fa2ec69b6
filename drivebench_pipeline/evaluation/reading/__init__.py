"""Reading answers and waypoints from free text. The readers abstain rather than guess."""
