"""The graph editor behind `drivebench review`."""
