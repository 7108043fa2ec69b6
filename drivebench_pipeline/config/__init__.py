"""`drivebench.yaml`: its keys, and reading it with errors that name the line."""
