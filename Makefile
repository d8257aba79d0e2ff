# Each target sets up what it needs in .venv. It takes Python 3.11 or later and a C++20 compiler.
PYTHON ?= python3
VENV := .venv
PEERS := .venv-peers
# Every script in bench/speed. `make bench FAMILIES=ordinal` runs one.
FAMILIES := $(basename $(notdir $(shell grep -l __main__ bench/speed/*.py)))
BIN := $(VENV)/bin
PINS := --constraint constraints.txt
# Most modules of the dependencies are never imported, so they need no bytecode. The others get it
# on first use, which container images often forbid.
unexport PYTHONDONTWRITEBYTECODE
PIP = $(BIN)/python -m pip install --quiet --no-compile $(PINS)
export PATH := $(CURDIR)/$(BIN):$(PATH)

CPP_FILES := $(wildcard cpp/*/*.cpp cpp/*/*.hpp bench/*.cpp bench/*.hpp)
BUILD_INPUTS := pyproject.toml CMakeLists.txt cpp/bindings/CMakeLists.txt $(filter cpp/%,$(CPP_FILES))

.PHONY: demo test docs sanitize arm mingw dist versions constraints bench lint format executables clean

# From a fresh clone it compiles only the build of the core that this CPU runs.
demo: $(or $(wildcard $(VENV)/.built),$(VENV)/.native)
	$(BIN)/python bench/demo.py

# Two workers with one thread each. Tests of threading ask for more through n_jobs.
test: $(VENV)/.built $(VENV)/.test
	OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n 2 -q

docs: $(VENV)/.built $(VENV)/.test $(VENV)/.docs
	rm -rf docs/api build/docs
	$(BIN)/sphinx-build -M html docs build/docs --quiet --fail-on-warning
	@echo "Open build/docs/html/index.html"

sanitize: $(VENV)/.built $(VENV)/.test
	.ci/sanitize

arm: $(VENV)/.built $(VENV)/.test
	.ci/arm

mingw: $(VENV)/.tools
	.ci/mingw

# The wheel reuses the objects of the development build. auditwheel adds OpenMP's runtime to it.
dist: $(VENV)/.built $(VENV)/.dist
	rm -rf dist build/wheel
	$(BIN)/python -m build --quiet --no-isolation --sdist --outdir dist
	$(BIN)/python -m build --quiet --no-isolation --wheel --outdir build/wheel -C build-dir=build/python
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	$(BIN)/twine check --strict dist/*

# The whole suite, in clean environments, with the newest and the oldest versions that are allowed.
versions: dist
	.ci/install sdist newest tests native
	.ci/install sdist oldest tests native

# Pins the newest versions, once the tests pass with them.
constraints:
	rm -rf $(VENV)
	$(MAKE) PINS= test $(VENV)/.lint $(VENV)/.docs $(VENV)/.dist
	{ head -n 1 constraints.txt; $(BIN)/python -m pip freeze --all --exclude-editable \
		--exclude setuptools; } >build/constraints.txt
	mv build/constraints.txt constraints.txt

lint: $(VENV)/.built $(VENV)/.lint executables
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(CPP_FILES)
	.ci/tidy $(filter %.cpp,$(CPP_FILES))

format: $(VENV)/.lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(CPP_FILES)

# The peers get an environment of their own, with a copy of this package beside them.
bench: executables $(PEERS)/.built
	for source in bench/*.cpp; do build/native/bench_$$(basename $$source .cpp) || exit; done
	@test -d "$(DATA)" || { echo "For the peers, name the real data: make bench DATA=folder"; \
		echo "It runs: $(FAMILIES)"; exit 2; }
	for family in $(FAMILIES); do $(PEERS)/bin/python -m bench.speed.$$family "$(DATA)" || exit; done

executables: $(VENV)/.tools
	$(BIN)/cmake -S . -B build/native -G Ninja --log-level=WARNING
	$(BIN)/cmake --build build/native

clean:
	rm -rf $(VENV) $(PEERS) build dist docs/api

$(VENV)/.tools: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	$(PIP) --group build
	touch $@

# An editable install notes where each module is, so it is renewed when modules come or go.
$(VENV)/.modules: $(shell find python -type d) | $(VENV)/.tools
	@find python -name '*.py' | sort >$@.new; cmp -s $@.new $@ || mv $@.new $@

$(VENV)/.built: BUILDS := all
$(VENV)/.native: BUILDS := native
$(VENV)/.built $(VENV)/.native: $(VENV)/.tools $(VENV)/.modules $(BUILD_INPUTS)
	@echo "Compiling the core. The first time takes a few minutes."
	$(PIP) --no-build-isolation --config-settings=build-dir=build/python \
		--config-settings=cmake.define.NAR_BUILDS=$(BUILDS) --editable .
	touch $@

# The group goes in apart, with build isolation, because odfpy has no wheel.
$(VENV)/.test: $(VENV)/.tools | $(VENV)/.built
	$(PIP) --group test
	$(PIP) --no-build-isolation --config-settings=build-dir=build/python \
		--editable ".[plot,files,geo,dask]"
	touch $@

$(PEERS)/.built: $(BUILD_INPUTS) $(shell find python -name '*.py')
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet "pip>=25.1"
	$(PEERS)/bin/python -m pip install --quiet --group peers ".[plot,files,geo,dask]"
	touch $@

$(VENV)/.lint $(VENV)/.dist $(VENV)/.docs: $(VENV)/.%: $(VENV)/.tools
	$(PIP) --group $*
	touch $@
