# Every target makes the virtual environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
DEMO := runs/demo-$(shell date +%Y%m%d-%H%M%S)

.PHONY: install demo test lint test-wheel test-slow test-clusters bench gpu-check

install: .venv/.base

demo: .venv/.base
	$(BIN)/qarcade train breakout --minutes 3 --out $(DEMO)
	$(BIN)/qarcade watch $(DEMO) --video $(DEMO)/game.mp4

test: .venv/.dev
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-wheel: .venv/.dev
	$(BIN)/python -m pytest -m slow tests/test_install.py

# Long kill series, every game, torch.compile, and the report in Chromium.
test-slow: .venv/.dev
	$(BIN)/python -m pytest -m slow --ignore tests/test_install.py --ignore tests/test_study_clusters.py

# docs/studies.md names the system packages that the Slurm test needs.
test-clusters: .venv/.dev .venv/.ray .venv/.slurm
	$(BIN)/python -m pytest -m slow tests/test_study_clusters.py

bench: .venv/.bench
	$(BIN)/qarcade bench

# DEVICE=cpu rehearses it.
gpu-check: .venv/.dev .venv/.bench
	$(BIN)/python tests/gpu_check.py --device $(or $(DEVICE),cuda)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[$*]"
	touch $@
