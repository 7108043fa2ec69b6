"""Annotated cameras, bird's-eye views and graph drawings. Only `canvas` imports Pillow."""
