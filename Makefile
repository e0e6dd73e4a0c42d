# `make run` opens the dashboard and `make test` runs the tests. Each sets up .venv first.
# ARGS goes to the command: `make run ARGS="--port 9000"`, `make models ARGS="pbc hao"`.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: run test lint models wheel setup

run: $(READY)
	$(BIN)/ctp app $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest $(ARGS)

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

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("CTP needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --disable-pip-version-check --requirement requirements.txt --editable .
	touch $@
