"""From logs to a benchmark: records, graphs, questions and counterfactual trajectories."""
