"""The benchmarks that drivebench can evaluate on: a package each, behind one interface."""
