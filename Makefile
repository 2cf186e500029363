BIN := .venv/bin
UV := .uv/bin/uv
# Compiling bytecode at install time makes the first command half a minute faster.
INSTALL_OPTIONS := --compile-bytecode

.PHONY: install demo test lint pytest bench neo4j

# Training works without the text encoder, so a failed download is only reported.
install: .venv/installed
	@$(BIN)/tailgraph fetch-encoder >/dev/null || echo "Continuing without the text encoder."

demo: install
	$(BIN)/tailgraph demo

test: lint pytest

# Two workers of one thread each. tests/conftest.py groups and orders the tests.
pytest: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder --durations 15

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/deptry .
	$(BIN)/mypy

bench: install
	$(BIN)/python -m benchmarks.bench $(ARGS)

neo4j: install
	$(BIN)/python -m tailgraph.local_neo4j .neo4j

$(UV): .python-version
	python3 -m pip install --quiet --upgrade --target .uv "uv>=0.14.1,<1"

# uv reads .python-version. A change to that file replaces the environment.
.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --clear .venv

.venv/installed: pyproject.toml hatch_build.py .venv/pyvenv.cfg | $(UV)
	$(UV) pip install --quiet $(INSTALL_OPTIONS) --python $(BIN)/python --editable ".[dev]"
	touch $@
