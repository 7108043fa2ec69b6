"""A benchmark packaged for publishing."""
