"""The stages as one pipeline: what is stale, what a run would cost, where a score came from."""
