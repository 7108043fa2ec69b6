"""The editor's page, scripts and styles."""
