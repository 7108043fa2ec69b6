# The devkit holds NumPy below 2, which has wheels for these two versions only.
PYTHON ?= $(shell for p in python3 python3.12 python3.11 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := $(BIN)/pytest --dist loadfile
LATER := extras or browser or slow or servers

.PHONY: setup demo ui test test-extras lint bench dictionary snapshots

setup: $(INSTALLED)

$(INSTALLED): setup.py constraints.txt
	@test -n "$(PYTHON)" || { echo "drivebench needs Python 3.11 or 3.12: make PYTHON=/path/to/python" >&2; exit 2; }
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev,nuscenes]'
	$(BIN)/python -m compileall -q drivebench_pipeline
	touch $@

demo: $(INSTALLED)
	$(BIN)/drivebench demo

ui: $(INSTALLED)
	DRIVEBENCH_PROJECT=$${DRIVEBENCH_PROJECT:-demo} $(BIN)/drivebench ui

test: $(INSTALLED)
	$(PYTEST) -n auto --maxprocesses 4 -m 'not ($(LATER))'

# Needs Chromium and the servers that .ci/run installs. Installs PyTorch and highway-env, and sets NumPy 2
# aside for the installed copy that runs the demo without the devkit.
# These tests often wait, so it takes three at a time to keep two cores busy.
test-extras: $(INSTALLED)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev,nuscenes,adapt,highway,cluster]'
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target .venv/numpy2 numpy==2.4.6
	$(PYTEST) -n 3 --no-loadscope-reorder -m '$(LATER)'

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# docs/operating/performance.md has the method and what BENCH takes.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.targets $(BENCH)

dictionary: $(INSTALLED)
	$(BIN)/python -m drivebench_pipeline.pipeline.tables > docs/reference/data-dictionary.md

# Run it after changing a table, a stage or a job, and read the difference.
snapshots: dictionary
	$(BIN)/python -m drivebench_pipeline_tests.orchestration.test_assets
