PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test soak oldest lint install

demo: install
	$(BIN)/python -m rl.train countdown

test: install
	$(BIN)/python -m pytest -q -n 2

soak: install
	$(BIN)/python -m pytest -q -n 2 -m soak -rP

# The tests, on exactly the oldest version of each dependency that pyproject.toml allows.
OLDEST ?= .venv/oldest
oldest:
	$(PYTHON) -m venv $(OLDEST)
	sed -n 's/^ *"\(.*\)>=\(.*\)",$$/\1==\2/p' pyproject.toml > $(OLDEST)/floors.txt
	$(OLDEST)/bin/python -m pip install --quiet --requirement $(OLDEST)/floors.txt --editable '.[dev]'
	$(OLDEST)/bin/python -m pytest -q -n 2 $(TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
