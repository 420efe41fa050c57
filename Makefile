# Each target sets up what it needs in $(VENV), at the versions in requirements.lock.
PYTHON ?= python3
VENV ?= .venv
OUT ?= fddb360
WORKERS ?= 2
BIN = $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALL = $(BIN)/python -m pip install --quiet --constraint requirements.lock
PYTEST = $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: demo dataset test test-quick uv docs lint bench lock

demo: $(VENV)/.core
	$(BIN)/fddb360 demo

dataset: $(VENV)/.core
	$(BIN)/fddb360 build $(if $(FDDB),--source "$(FDDB)") --out "$(OUT)"

test: $(VENV)/.dev
	$(PYTEST) $(ARGS)

# Importing TensorFlow, only to find that its tests are slow, would take seconds.
test-quick: $(VENV)/.dev
	$(PYTEST) -m "not slow" --ignore-glob "*/test_tfds*" $(ARGS)

docs: $(VENV)/.core
	$(INSTALL) --group docs
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 $(BIN)/python -m mkdocs build --strict

# mypy and import-linter follow folders, so they get the package as it is installed.
lint: $(VENV)/.dev
	$(INSTALL) --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/lint && mkdir -p build/lint
	cp -R fddb360_datasets build/lint/
	cp -R builders cards build/lint/fddb360_datasets/
	cd build/lint && "$(abspath $(BIN))/mypy" --config-file ../../pyproject.toml \
		--cache-dir ../../.mypy_cache fddb360_datasets
	cd build/lint && "$(abspath $(BIN))/lint-imports" --config ../../pyproject.toml --no-cache

bench: $(VENV)/.dev
	$(INSTALL) --group bench
	$(BIN)/python -m benchmarks $(ARGS)

uv: $(VENV)/.core
	$(INSTALL) --group uv

lock: uv
	$(BIN)/uv pip compile --quiet --universal --no-header --no-annotate pyproject.toml \
		--all-extras $(addprefix --group ,dev docs lint uv bench) --output-file requirements.lock

$(VENV)/.core: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(INSTALL) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.core
	$(INSTALL) --editable ".[dask,tfds,train,video]" --group dev
	touch $@
