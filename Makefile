# `make run` opens the dashboard and `make test` runs the tests. Each sets up .venv first.
# `make cpu` is `make run` with PyTorch's small build, which cannot use a GPU.
# `make test ALL=1` adds the slow tests.
# ARGS goes to the command: `make run ARGS="--port 9000"`, `make models ARGS="pbc hao"`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
PIP := $(BIN)/python -m pip install --disable-pip-version-check
CPU_INDEX ?= https://download.pytorch.org/whl/cpu

.PHONY: run cpu test lint models wheel setup

run: $(READY)
	$(BIN)/ctp app $(ARGS)

cpu: | $(BIN)/python
	$(PIP) --no-deps --index-url $(CPU_INDEX) $$(grep '^torch==' requirements.txt)
	$(MAKE) run

test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder $(if $(ALL),,-m 'not slow') $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

models: $(READY)
	$(BIN)/python -m models.build $(ARGS)

wheel: $(READY)
	$(BIN)/python -m build --wheel

setup: $(READY)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("CTP needs Python 3.14 or later. Try: make PYTHON=python3.14")'
	$(PYTHON) -m venv $(VENV)

$(READY): requirements.txt pyproject.toml | $(BIN)/python
	@[ "$$(uname)" != Linux ] || [ -e $(BIN)/torchrun ] || \
		echo "On Linux, PyTorch brings several GB of GPU packages. Without a GPU, press Ctrl+C and run: make cpu"
	$(PIP) --requirement requirements.txt --editable .
	touch $@
