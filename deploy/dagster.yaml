# The instance of a cluster: history in PostgreSQL, and runs handed to Celery workers through Redis.
storage:
  postgres:
    postgres_url:
      env: DRIVEBENCH_DATABASE_URL
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker:
      env: CELERY_BROKER_URL
    backend:
      env: CELERY_RESULT_BACKEND
concurrency:
  runs:
    # The sensor divides a phase into this many shares. Make it two to four times the number of workers.
    max_concurrent_runs: 8
run_queue:
  dequeue_interval_seconds: 1
# It would not notice a worker's machine failing, and would time out runs that wait for a free worker.
# The sensor closes lost runs instead.
run_monitoring:
  enabled: false
telemetry:
  enabled: false
nux:
  enabled: false
# They would stay on a worker's disk, where the UI cannot read them.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
retention:
  sensor:
    purge_after_days:
      skipped: 1
