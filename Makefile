# Each target makes its own environment, from nothing but Python 3.11 or newer.
PYTHON ?= python3
VENV ?= .venv
# Two more than the cores, since tests often wait for a process.
WORKERS ?= $(shell expr $$(getconf _NPROCESSORS_ONLN) + 2)
PYTEST_ARGS ?=
CURVES ?= ../shared/benchmarks
BENCH_ARGS ?=

BIN := $(abspath $(VENV))/bin
RUN := PATH="$(BIN):$$PATH"
PYTEST := $(RUN) python -m pytest
# uv is used if it is there, only because it is faster.
INSTALL := $(if $(shell command -v uv),uv pip install --compile-bytecode --python "$(BIN)/python","$(BIN)/python" -m pip install)

# Tasks start many interpreters, and without bytecode each would compile tuneline again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo dev test test-slow lint docs test-cluster test-pods test-katib test-live test-faults bench bench-search

help: ## List the targets.
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: $(VENV)/.all ## Tune, train and evaluate on this machine.
	$(RUN) tuneline demo

dev: $(VENV)/.dev ## Only make the environment of the tests.

test: dev ## Run the tests that need no cluster, but for the slowest.
	$(PYTEST) -n $(WORKERS) --maxprocesses 8 --dist worksteal $(PYTEST_ARGS)

test-slow: dev ## Run the slowest: real models, whole pipelines, the manual and the browser.
	$(PYTEST) -m "slow and not cluster" -n $(WORKERS) --maxprocesses 8 --dist worksteal $(PYTEST_ARGS)

lint: dev ## Check style, types and the direction of imports.
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

docs: $(VENV)/.docs ## Build the manual as a searchable site, in site/.
	$(RUN) mkdocs build

test-cluster: dev ## Run the tests on the cluster that TUNELINE_TEST_CONTEXT names.
	$(MAKE) -j2 test-pods test-katib

test-pods: dev ## Run only those of them that need no Katib double.
	$(PYTEST) -m "cluster and not katib and not live and not faults" -n 3 --dist worksteal $(PYTEST_ARGS)

# They mostly wait, so many run at once. Each process loads only these files.
test-katib: dev ## Run only those of them that need the Katib double.
	$(PYTEST) -m "cluster and katib" -n 8 --dist worksteal $(PYTEST_ARGS) \
	  tests/behaviour/test_searches.py tests/tuning/engines/katib/test_scenarios.py

test-live: dev ## Run the tests that need real Katib and Kubeflow Pipelines.
	$(PYTEST) -m live -n 4 --dist loadgroup $(PYTEST_ARGS)

test-faults: dev ## Interrupt real work TUNELINE_TEST_FAULTS times.
	$(PYTEST) -m faults $(PYTEST_ARGS)

bench: $(VENV)/.bench ## Time searches beside Optuna. BENCH_ARGS names rows.
	$(RUN) python benchmarks/sweeps.py $(BENCH_ARGS)

# Apart from the tests' environment: the accelerator check is lenient where onnxruntime is installed.
bench-search: ## Compare searches on the learning curves in CURVES.
	$(MAKE) VENV="$(VENV)/search" "$(VENV)/search/.bench-search"
	"$(VENV)/search/bin/python" benchmarks/search.py "$(CURVES)" $(BENCH_ARGS)

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "tuneline needs Python 3.11 or newer. Name one, as in: make test PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv "$(VENV)"

# A stamp for each extra that has been installed.
$(VENV)/.all $(VENV)/.dev $(VENV)/.docs $(VENV)/.bench $(VENV)/.bench-search: $(VENV)/.%: setup.cfg pyproject.toml | $(VENV)/pyvenv.cfg
	$(INSTALL) --quiet --editable ".[$*]"
	touch "$@"
