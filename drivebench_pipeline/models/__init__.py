"""Getting answers: the request path, its providers and journal, and the baselines."""
