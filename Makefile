# Expands to the interpreter $(1) if it is Python 3.15 or later, and otherwise to nothing.
check_python = $(shell $(1) -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null && echo $(1))
PYTHON_ERROR = chatapp needs Python 3.15 or later. Install it, or name it with PYTHON=/path/to/python

PYTHON ?= $(or $(call check_python,python3),python3.15)
PORT ?= 8000
BIN := .venv/bin

.PHONY: run test lint bench soak lock

run: .venv/.run
	$(BIN)/gunicorn --bind 127.0.0.1:$(PORT) app:app

test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.dev
	$(BIN)/python -m bench $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.soak $(ARGS)

# Needs uv.
lock:
	uv pip compile -q --universal --upgrade --python-version 3.15 --no-header --no-annotate \
		pyproject.toml --extra postgresql --group dev -o requirements/dev.txt
	uv pip compile -q --universal --upgrade --python-version 3.15 --no-header --no-annotate \
		pyproject.toml -c requirements/dev.txt -o requirements/run.txt

# A .venv that an older Python made, or whose Python is gone, is built afresh.
ifeq ($(call check_python,$(BIN)/python),)
.PHONY: $(BIN)/pip
VENV_OPTIONS := --clear
endif

$(BIN)/pip:
	$(if $(call check_python,$(PYTHON)),,$(error $(PYTHON_ERROR)))
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv

.venv/.%: requirements/%.txt $(BIN)/pip
	$(BIN)/pip install --quiet -r $< -e .
	touch $@
