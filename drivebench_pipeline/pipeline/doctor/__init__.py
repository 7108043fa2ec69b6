"""What `drivebench doctor` checks."""
