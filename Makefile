PYTHON ?= python3
BIN := .venv/bin
WORKERS := --numprocesses=auto --maxprocesses=8 --dist=worksteal
BUILD_INPUTS := pyproject.toml constraints.txt setup.py CMakeLists.txt $(wildcard cmake/*.* csrc/*/*)

.PHONY: setup run test lint pytest test-host-cuda bench gpu-check

setup: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

# pip would compile to bytecode on one core. Some packages ship files for other Pythons, which fail.
.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	$(BIN)/python -m compileall -qq -j0 -x /tests/ .venv/lib dcpfast || true
	touch $@ .venv/runnable .venv/readers

# No tools for development, and the CUDA kernels only where there is a driver for them.
.venv/readers: EXTRAS := [h5ad,parquet]
.venv/runnable .venv/readers: $(BUILD_INPUTS) | $(BIN)/python
	DCPFAST_CUDA=$${DCPFAST_CUDA:-$(if $(shell command -v nvidia-smi),auto,0)} \
		$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable ".$(EXTRAS)"
	touch $@

run: $(if $(ARGS),.venv/readers,.venv/runnable)
	$(BIN)/python -m dcpfast.train $(ARGS)

test: setup
	$(MAKE) --jobs=2 lint pytest
	$(if $(ARGS),,$(MAKE) test-host-cuda)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The kernels get two threads. Idle ones must not spin on another worker's core, as OpenBLAS's do.
pytest: setup
	OMP_NUM_THREADS=2 OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -m pytest $(WORKERS) $(ARGS)

test-host-cuda: setup
	$(BIN)/python -m tests.host_cuda $(WORKERS) $(ARGS)

.venv/bench-installed: pyproject.toml constraints.txt | .venv/installed
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[bench]"
	touch $@

bench: setup .venv/bench-installed
	$(BIN)/python -m pytest bench --benchmark-columns=median,iqr,rounds $(ARGS)

# This installs nothing. It takes the packages of .venv if there is one, else those of $(PYTHON).
gpu-check:
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PYTHON) -m bench.gpu_check $(ARGS)
