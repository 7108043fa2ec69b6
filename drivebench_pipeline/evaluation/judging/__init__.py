"""Judges score the reasoning behind an answer: a model with a rubric, or the keyless `grounding` rules."""
