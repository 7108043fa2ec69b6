# `dagster dev` in this folder serves the project in DRIVEBENCH_PROJECT, or else the one that `make demo` made.
load_from:
  - python_module: drivebench_pipeline.definitions
