"""Bench2Drive results, scored route by route."""
