"""A vision model as the author of graphs, questions and interventions."""
