telemetry:
  enabled: false
nux:
  enabled: false
# Capturing a step's output would swallow the progress bars of `drivebench run`.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  python_log_level: INFO
concurrency:
  runs:
    max_concurrent_runs: 4
retention:
  sensor:
    purge_after_days:
      skipped: 1
