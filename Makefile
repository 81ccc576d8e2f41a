PYTHON ?= python3.15
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -rfEs -n 4 --dist worksteal
LATEST_GIT := $(CURDIR)/.venv/latest-git/bin
GIT_TESTS := $(addprefix tests/,git/test_configuration.py git/test_diff.py git/test_snapshot.py \
	merge/test_pipeline.py merge/test_sync.py clones/test_create.py)

.PHONY: run test lint test-latest-git test-ink test-agents test-forge bench screenshots docs

run: .venv/.runtime
	@$(BIN)/nonet

test: lint
	PATH="$$PATH:$(LATEST_GIT)" $(PYTEST)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-latest-git: .venv/.dev .venv/.latest-git
	PATH="$(LATEST_GIT):$$PATH" $(PYTEST) -m "not hypothesis" $(GIT_TESTS)

test-ink: .venv/.dev .venv/.ink
	$(BIN)/pytest -q tests/end_to_end/test_like_tmux.py -k ink

test-agents: .venv/.dev
	$(BIN)/python -m tests.real_agents

test-forge: .venv/.dev
	$(BIN)/python -m tests.real_forge

bench: .venv/.dev
	$(BIN)/python -m benchmarks

screenshots: .venv/.dev
	$(BIN)/python -m screenshots

docs: .venv/.dev
	$(BIN)/python -m docs.generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.runtime

.venv/.ink: | $(BIN)/python
	npm install --silent --prefix .venv/ink ink react
	@touch $@

.venv/.latest-git: | $(BIN)/python
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv/latest-git" --channel conda-forge git jujutsu
	@touch $@
