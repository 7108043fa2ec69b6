"""Causal graphs, written by the simulator or taken from a release."""
