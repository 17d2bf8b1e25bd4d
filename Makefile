PYTHON ?= python3
BIN := .venv/bin
COMPILE ?= --compile-bytecode

# The tests import the same modules thousands of times, which without bytecode means compiling them each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo lint pytest test bench soak requirements

setup: .venv/.installed

.venv/.installed: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	test -x $(BIN)/uv || $(BIN)/python -m pip install --quiet "$$(grep '^uv==' requirements.txt)"
	$(BIN)/uv pip install --quiet $(COMPILE) --python $(BIN)/python --requirement requirements.txt --editable .
	touch $@

demo: setup
	$(BIN)/slackwater demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# More workers than cores, because tests spend much of their time waiting for servers.
pytest: setup
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

test: lint pytest

bench: setup
	$(BIN)/python -m bench

soak: setup
	$(BIN)/python -m tests.faults.safeguards
	$(BIN)/python -m tests.faults.soak 10000

# Pins whatever pyproject.toml has gained, and keeps the existing pins.
requirements: setup
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --group dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file requirements.txt
