BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal

# With PYTHON, a .venv of another Python version is made anew. Without it, any .venv will do.
ifdef PYTHON
VENV := .venv/lib/python$(shell "$(PYTHON)" -c 'import sysconfig; print(sysconfig.get_python_version())')
ifeq ($(VENV),.venv/lib/python)
$(error cannot run PYTHON=$(PYTHON))
endif
else
PYTHON := python3
VENV := .venv/pyvenv.cfg
endif

.PHONY: corpus bytecode test test-slow lint generated

corpus: .venv/installed
	$(BIN)/whgfuzz generate -o corpus

# Tests start thousands of processes. Under PYTHONDONTWRITEBYTECODE, each would compile the source again.
bytecode: .venv/installed-dev
	$(BIN)/python -m compileall -q -x _kits whgfuzz oracle strategies devkit

test: bytecode
	$(PYTEST) -m "not slow"

test-slow: bytecode
	$(PYTEST) -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: .venv/installed
	$(BIN)/whgfuzz generate -o generated

$(VENV):
	"$(PYTHON)" -m venv --clear .venv

.venv/installed: pyproject.toml $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
