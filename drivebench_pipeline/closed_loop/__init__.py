"""Closed-loop driving: route scores, driving styles and simulated rollouts."""
