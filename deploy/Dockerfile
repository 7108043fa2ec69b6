# One image for the daemon, the UI and the workers. Build it from the root of the checkout.
FROM python:3.11-slim

ARG EXTRAS=cluster,nuscenes
COPY README.md constraints.txt pyproject.toml setup.py /src/
COPY drivebench_pipeline /src/drivebench_pipeline
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[${EXTRAS}]" && rm -r /src

# Compose runs it as the owner of the project's folder, whom the image does not know.
ENV DAGSTER_HOME=/dagster HOME=/tmp USER=drivebench
COPY deploy/dagster.yaml /dagster/
RUN chmod 1777 /dagster && chmod 644 /dagster/dagster.yaml
WORKDIR /dagster
USER 1000:1000
CMD ["drivebench", "--help"]
