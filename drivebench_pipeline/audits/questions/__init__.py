"""Fault audits of question benchmarks: degrade what a model sees, and find which questions notice."""
