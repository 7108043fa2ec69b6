# The instance behind `dagster dev` in this folder. It keeps its history in the served project, as
# `drivebench run` does, so that both show the same runs.
storage:
  custom:
    module: drivebench_pipeline.orchestration.instance
    class: ProjectStorage
    config: {}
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
