PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

RELEASE := 7ac1793
# The parts that lean on Dask, and the manual's examples for the other libraries.
ON_OLDEST := tests/parallel/test_clusters.py tests/parallel/test_executor.py tests/parallel/test_forkjoin.py \
	tests/hedging/test_cluster.py tests/hedging/test_collections.py tests/runner/test_graph.py \
	tests/runner/test_placement.py tests/runner/test_run.py tests/watching tests/test_docs.py \
	tests/views/test_dashboard.py::test_a_dashboard_that_cannot_be_restricted_is_not_served \
	tests/views/test_dashboard.py::test_where_dasks_dashboard_differs_only_pages_are_lost

.PHONY: demo test test-oldest lint baseline benchmark

demo: .venv/.product
	$(BIN)/python pipelines/demo.py

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-oldest: .venv/oldest/.dev
	NUMBA_CACHE_DIR=$(CURDIR)/.venv/oldest/numba .venv/oldest/bin/pytest --numprocesses 2 --dist loadfile $(ON_OLDEST)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

baseline: .venv/baseline/.product

benchmark: .venv/.dev .venv/.peers baseline
	RESTART_DASK_BASELINE=$(CURDIR)/.venv/baseline/bin/python $(BIN)/python -m benchmarks

.venv/oldest/.dev: pyproject.toml constraints-oldest.txt | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints-oldest.txt --editable ".[test]"
	touch $@

.venv/baseline/.product: | $(BIN)/python
	$(PYTHON) -m venv $(@D)
	git archive --prefix=source/ $(RELEASE) | tar -x -C $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/source/constraints.txt $(@D)/source
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[$*]"
	touch $@
