"""Causal driving benchmarks, built from raw logs and evaluated incrementally."""
