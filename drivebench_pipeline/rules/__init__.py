"""The driving rules that a model author is given, and cites on edges."""
