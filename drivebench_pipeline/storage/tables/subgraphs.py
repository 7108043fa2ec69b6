"""SCAFFOLD: subgraphs."""
