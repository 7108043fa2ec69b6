"""The fitted driver, interventions on logged scenes, and synthetic drives."""
