# Every target does its own set-up, given Python 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CREW := $(VENV)-crewai
CREW_TESTS := tests/with_crewai

# Many images set this. The tests start hundreds of processes, and each would compile all that it imports afresh.
unexport PYTHONDONTWRITEBYTECODE
# Each of those processes would also start a pool of threads for NumPy, which spin and take cores from the other tests.
test: export OPENBLAS_NUM_THREADS := 1

.PHONY: demo test test-crewai lint format install constraints judge extractor

demo: $(INSTALLED)
	$(BIN)/reverie demo

# Runs on SQLite and on PostgreSQL: the one in REVERIE_TEST_POSTGRES, else a throwaway one. See CONTRIBUTING.md.
# Three workers keep two cores busy while a test waits for a lock, a download or a browser.
test: lint $(CREW)/.installed
	$(BIN)/pytest -n 3 --dist worksteal
	$(MAKE) test-crewai

# CrewAI pins older releases of packages that the rest of Reverie is tested with, so it gets an environment of its own.
test-crewai: $(CREW)/.installed
	$(CREW)/bin/pytest --confcutdir $(CREW_TESTS) $(CREW_TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

install: $(INSTALLED)

# Each trains a model again on the CPU, which takes 35 to 70 minutes. See training/. PyTorch gets its own environment.
judge extractor:
	test -x $(VENV)-training/bin/pip || $(PYTHON) -m venv $(VENV)-training
	$(VENV)-training/bin/pip install --quiet --requirement training/requirements.txt --editable .
	$(VENV)-training/bin/python training/$(if $(filter judge,$@),train,train_extractor).py

# Keeps the pins that still fit. To move them all: make constraints UPGRADE=--upgrade
constraints: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra all --group dev --universal --python-version 3.11 $(UPGRADE) \
		--no-emit-package reverie --no-header --no-annotate --quiet --output-file constraints.txt
	echo pytest | $(BIN)/uv pip compile pyproject.toml - --extra crewai --universal --python-version 3.11 $(UPGRADE) \
		--no-header --no-annotate --quiet --output-file $(CREW_TESTS)/constraints.txt

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --constraints constraints.txt --group dev --editable '.[all]'
	touch $@

$(CREW)/.installed: pyproject.toml $(CREW_TESTS)/constraints.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(CREW)
	$(BIN)/uv pip install --quiet --python $(CREW)/bin/python --constraints $(CREW_TESTS)/constraints.txt \
		pytest --editable '.[crewai]'
	touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Reverie needs Python 3.11 or newer: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
