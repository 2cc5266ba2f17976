PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.demo
	$(BIN)/framebus demo

test: $(VENV)/.dev
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.dev .peer/.installed
	$(BIN)/python -m benchmarks $(or $(ARGS),--write docs/benchmarks/cpu.md)

.peer/.installed:
	$(PYTHON) -m venv .peer
	.peer/bin/pip install --quiet streamvision==0.1.4 $(shell grep ^openvino constraints.txt)
	@touch $@

$(VENV)/.demo: EXTRAS = demo
$(VENV)/.dev: EXTRAS = cluster,demo,dev,quantize,track
$(VENV)/.demo $(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
