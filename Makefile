# Needs only Python 3.11+ and make. Everything else goes into $(VENV) and linkgate's cache.
VENV ?= .venv
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& { echo $$python; break; }; done)
WORKERS ?= 2
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
# The rules, the way of a row through the gate, and whatever is generated.
QUICK := tests/plpython/rules tests/plpython/gate/test_rules.py tests/plpython/gate/test_statements.py \
	tests/sql/test_schema_snapshot.py tests/releases/test_upgrade.py tests/docs/test_manual.py

.PHONY: demo test quick lowest check pgtap generate bench

demo: $(VENV)/.installed
	@$(BIN)/linkgate demo

test: check
	$(BIN)/pytest -n $(WORKERS) $(ARGS)

quick: $(VENV)/.installed-dev
	$(BIN)/pytest -n $(WORKERS) $(QUICK) $(ARGS)

# The suite, with each package that has a lower bound at exactly that version.
lowest: $(LOWEST)/.installed
	$(LOWEST)/bin/pytest -n $(WORKERS) $(ARGS)

check: $(VENV)/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

pgtap: $(VENV)/.installed-dev
	$(BIN)/pytest -n $(WORKERS) tests/sql/pgtap $(ARGS)

generate: $(VENV)/.installed-dev
	$(BIN)/python -m tests.generate

bench: $(VENV)/.installed-bench
	$(BIN)/python -m bench $(ARGS)

INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing linkgate into $(VENV)" >&2
	@$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev $(VENV)/.installed-bench: $(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	@echo "Installing linkgate[$*] into $(VENV)" >&2
	@$(INSTALL) '.[$*]'
	@touch $@ $(VENV)/.installed

$(LOWEST)/.installed: pyproject.toml | $(BIN)/pip
	@echo "Installing the lowest versions into $(LOWEST)" >&2
	@$(PYTHON) -m venv --clear --without-pip $(LOWEST)
	@grep -oE '"[^" ]+>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' >$(LOWEST)/pins.txt
	@$(BIN)/python -m pip --python $(LOWEST)/bin/python install --quiet \
		--disable-pip-version-check --constraint $(LOWEST)/pins.txt --editable '.[dev,bench]'
	@touch $@

# Debian and Ubuntu ship Python without ensurepip. The system's own pip can stand in for it.
$(BIN)/pip:
	@test -n "$(PYTHON)" && $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "linkgate needs Python 3.11 or newer. Install it, or run: make PYTHON=/path/to/python" >&2; \
		exit 1; }
	@if $(PYTHON) -c 'import ensurepip' 2>/dev/null; then $(PYTHON) -m venv $(VENV); else \
		$(PYTHON) -m venv --without-pip $(VENV) \
		&& $(PYTHON) -m pip --python $(BIN)/python install --quiet pip 2>/dev/null || { \
		echo "$(PYTHON) has neither ensurepip nor a usable pip, so it cannot set up $(VENV)." >&2; \
		echo "On Debian or Ubuntu run 'apt-get install python3-venv', then run make again." >&2; \
		exit 1; }; fi
