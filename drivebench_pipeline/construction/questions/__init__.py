"""Questions whose answers come from simulated interventions."""
