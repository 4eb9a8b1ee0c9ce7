# Every target sets up what it needs in .venv, from nothing but Python 3.11 or newer.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: demo test lint bench kafka constraints

demo: .venv/with-core
	$(BIN)/phasorwatch demo $(ARGS)

test: .venv/with-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# tsam caps two packages just under the pinned versions, and works with these.
bench: .venv/with-benchmarks
	$(INSTALL) --no-deps tsam==4.1.1 'pyomo<=6.10.1' 'highspy<=1.15.1'
	set -e; for each in $(or $(ARGS),benchmarks/bench_*.py); do echo "== $$each"; $(BIN)/python $$each; done

kafka:
	deploy/kafka/local-broker.sh $(ARGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "phasorwatch needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv==0.14.0

.venv/with-core: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --editable .
	@touch $@

.venv/with-test .venv/with-lint .venv/with-benchmarks: .venv/with-%: $(BIN)/uv pyproject.toml constraints.txt
	$(INSTALL) --compile-bytecode --editable '.[$*]'
	@touch $@
