"""Models that run on this machine: transformers, and the `python` and `command` plug-ins."""
