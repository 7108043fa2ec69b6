# Settings and keys come from the file .env beside this one: see docs/operating/deployment.md.
name: drivebench

x-drivebench: &drivebench
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    args:
      EXTRAS: ${EXTRAS:-cluster,nuscenes}
  init: true
  restart: unless-stopped
  user: ${RUN_AS:?Set RUN_AS to the uid:gid that owns the project}
  env_file: .env
  environment:
    DRIVEBENCH_PROJECT: ${PROJECT:?Set PROJECT to the absolute path of the project}
    DRIVEBENCH_DATABASE_URL: postgresql://dagster:${PASSWORD:?Set PASSWORD}@${HEAD:-postgres}:5432/dagster
    CELERY_BROKER_URL: redis://:${PASSWORD}@${HEAD:-redis}:6379/0
    CELERY_RESULT_BACKEND: redis://:${PASSWORD}@${HEAD:-redis}:6379/0
    DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS: 3600 # The first look at a large source takes minutes.
    DAGSTER_SCHEDULE_GRPC_TIMEOUT_SECONDS: 3600
    DAGSTER_WEBSERVER_HOST: 0.0.0.0 # Within its container. `ports` says who reaches it.
    DAGSTER_WEBSERVER_PORT: 3000
  # At the same paths as outside, so that drivebench.yaml means the same everywhere.
  volumes:
    - {type: bind, source: "${PROJECT}", target: "${PROJECT}"}
    - {type: bind, source: "${DATA:?Set DATA to the folder of the sources}", target: "${DATA}", read_only: true}
  depends_on:
    migrate: {condition: service_completed_successfully}
    redis: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: dagster
      POSTGRES_PASSWORD: ${PASSWORD}
    volumes: ["history:/var/lib/postgresql/data"]
    ports: ["${LISTEN:-127.0.0.1}:5432:5432"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, dagster]
      interval: 5s
      retries: 24

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --requirepass, "${PASSWORD}", --save, ""]
    environment:
      REDISCLI_AUTH: ${PASSWORD}
    ports: ["${LISTEN:-127.0.0.1}:6379:6379"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
      retries: 24

  migrate:
    <<: *drivebench
    command: [dagster, instance, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}

  daemon:
    <<: *drivebench
    command: [dagster-daemon, run, -m, drivebench_pipeline.definitions]

  ui:
    <<: *drivebench
    command: [dagster-webserver, -m, drivebench_pipeline.definitions]
    ports: ["127.0.0.1:3000:3000"] # It has no login, and starts paid runs.

  # One run at a time, which uses all cores, each in a new process, which sees edited plug-ins.
  worker:
    <<: *drivebench
    command:
      - celery
      - --app=dagster_celery.app
      - worker
      - --concurrency=1
      - --max-tasks-per-child=1
      - --disable-prefetch
      - --loglevel=INFO
    scale: 2

volumes:
  history:
