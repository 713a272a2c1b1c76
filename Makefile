PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed

.PHONY: install compiled run tools tools-windows test test-live test-full drill bench lint format generate

install: $(READY)

$(READY): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

run: $(READY)
	$(BIN)/llama-watchdog $(ARGS)

# What the live tests drive: Debian's packages, builds of llama-server, and ntfy. Needs micromamba.
tools:
	.ci/install-packages
	.ci/install-llama

# As an installed package is, also where Python is told to write no bytecode.
compiled: $(READY)
	$(BIN)/python -m compileall -q watchdog

# The quick tier, which needs no outside program.
test: compiled
	$(BIN)/pytest -m "not live" --numprocesses auto --maxprocesses 8 --dist worksteal $(ARGS)

# These mostly wait, so more of them run at once than there are cores.
test-live: compiled tools
	$(BIN)/pytest -m "live and not slow" --numprocesses 4 --dist worksteal $(ARGS)

# One test at a time, since some of the slow ones go by a real server's speed.
test-full: compiled tools
	$(BIN)/pytest $(ARGS)

# This machine's NVIDIA cards against nvidia-smi, with the checkout's code. It tries a given PYTHON, then VENV's, then
# python3, and installs the run-time dependencies into VENV only if none has them.
.PHONY: test-gpu
test-gpu: export PYTHONPATH := $(CURDIR)/watchdog$(if $(PYTHONPATH),:$(PYTHONPATH))
test-gpu:
	@for python in $(if $(filter file,$(origin PYTHON)),,"$(PYTHON)") $(if $(VENV),"$(BIN)/python") "$(PYTHON)"; do \
		why=$$("$$python" -c "import pynvml, tests.gpu.__main__" 2>&1) && exec "$$python" -m tests.gpu $(ARGS); \
		echo "Not with $$python: $$(echo "$$why" | tail -n 1)"; \
	done; \
	echo "Installing the run-time dependencies into $(or $(VENV),.venv)."; \
	python="$(or $(VENV),.venv)/bin/python"; \
	$(PYTHON) -m venv "$(or $(VENV),.venv)" && "$$python" -m pip install --quiet --editable . && exec "$$python" -m tests.gpu $(ARGS)

# Real faults under the shipped rules. One of them: make drill ARGS=cpu-hog
drill: compiled
	$(BIN)/python -m benchmarks.drill $(ARGS)

# The footprint beside other monitors'. One part: make bench ARGS=peers
bench: compiled
	$(BIN)/python -m benchmarks.footprint $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(READY)
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .

# Windows Python and the dependencies' Windows wheels, for the slow tests under Wine.
tools-windows: $(READY)
	.ci/install-windows-python $(BIN)/python

# Files that are made from the source. Tests fail when one is out of date.
generate: $(READY)
	$(BIN)/python -m tests.support.generated
