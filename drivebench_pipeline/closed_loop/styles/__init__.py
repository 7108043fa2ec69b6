"""Driving styles, and how well a policy matches a driver."""
