PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint torture bench pins

demo: .venv/installed  ## hunt in the simulated cloud
	$(BIN)/python -m hunter run l4:2 asia-southeast1 --demo

test: .venv/installed
	$(BIN)/pytest -n 4 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck hunter/guest/*.sh

torture: .venv/installed  ## 10,000 seeded simulations, and a SIGKILL at every step of a real hunt
	$(BIN)/python -m tests.torture.seeds 0 10000
	$(BIN)/python -m tests.torture.seeds 0 3000 --story job
	$(BIN)/python -m tests.torture.seeds 0 3000 --story team
	$(BIN)/python -m tests.torture.seeds 0 2000 --story night
	$(BIN)/python -m tests.torture.crashes
	$(BIN)/python -m tests.torture.via_crashes

bench: .venv/installed  ## the figures in docs/performance.md
	$(BIN)/python -m tests.benchmarks.race
	$(BIN)/python -m tests.benchmarks.fleet
	$(BIN)/python -m tests.benchmarks.load
	$(BIN)/python -m tests.benchmarks.journal
	$(BIN)/python -m tests.benchmarks.commands
	$(BIN)/python -m tests.benchmarks.jobs
	$(BIN)/python -m tests.benchmarks.reuse
	$(BIN)/python -m tests.benchmarks.via
	$(BIN)/python -m tests.benchmarks.overnight

pins:  ## pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	{ echo '# The versions that CI and the image use. `make pins` rewrites this file.'; \
	  $(BIN)/pip freeze --exclude-editable; } > constraints.txt

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or newer is needed: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
