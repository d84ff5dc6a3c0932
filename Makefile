PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
# PyBullet is a dependency on Linux only. It has no wheels, and builds sooner without Python's default debug information.
DEMO_PHYSICS := $(if $(filter Linux,$(shell uname)),pybullet,planar)
BUILD_FLAGS ?= -O2 -DNDEBUG -fno-strict-overflow
# pip skips compiling whole libraries to bytecode, so Python must cache the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint docs benchmark

demo: .venv/installed
	$(BIN)/brinkbot run demo --report
	$(BIN)/brinkbot watch runs/demo --set physics=$(DEMO_PHYSICS) --video runs/demo/champions.gif

test: .venv/installed-test
	$(PYTEST) -m "not slow"

test-all: .venv/installed-test
	$(PYTEST)

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Writes build/site/index.html.
docs: .venv/installed-docs
	$(BIN)/python docs/generate_reference.py
	$(BIN)/mkdocs build

benchmark: .venv/installed
	$(BIN)/python benchmarks

.venv/installed: pyproject.toml
	@echo "Installing brinkbot into .venv. On Linux, the first installation builds PyBullet with the C++ compiler,"
	@echo "so it takes 4 to 6 minutes on two cores."
	$(PYTHON) -m venv .venv
	CFLAGS="$(BUILD_FLAGS)" CXXFLAGS="$(BUILD_FLAGS)" $(BIN)/pip install --quiet --no-compile --editable .
	touch $@

.venv/installed-%: .venv/installed
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@
