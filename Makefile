PYTHON ?= python3
VENV := .venv
# With COVERAGE=1, a test target adds its branch coverage to .coverage.
PYTEST := $(VENV)/bin/pytest -q -n auto --dist worksteal $(if $(COVERAGE),--cov --cov-append --cov-report=)
MIN_COVERAGE_PERCENT := 95
INSTALL := -m pip install --quiet --disable-pip-version-check
CHECK_PYTHON_VERSION := import sys; sys.version_info >= (3, 15) or sys.exit( \
	"vfr requires Python 3.15 or later, but %s is %s. Delete any $(VENV), and run: make PYTHON=python3.15" \
	% (sys.executable, sys.version.split()[0]))
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH):$(CURDIR)/.venv-gecko/bin

.PHONY: demo serve test test-slow test-postgres test-integration test-live check-coverage lint bench

demo: $(VENV)/has-vfr
	@sh examples/demo.sh

serve: $(VENV)/has-serve
	@$(VENV)/bin/python examples/service/try_it.py

test: $(VENV)/has-test
	$(PYTEST) -m "not slow and not live and not postgres"

# It needs chromium, its chromedriver and Firefox.
test-slow: $(VENV)/has-dev .venv-gecko/bin/geckodriver
	$(PYTEST) -m "slow and not postgres"

# It needs PostgreSQL's server programs, and starts a server of its own on loopback.
test-postgres: $(VENV)/has-test
	$(PYTEST) -m postgres

# test-slow and test-postgres in one run, which keeps every core busy to the end.
test-integration: $(VENV)/has-dev .venv-gecko/bin/geckodriver
	$(PYTEST) --durations=20 -m "slow or postgres"

check-coverage: $(VENV)/has-test
	status=0; for package in decision recording verification; do \
		$(VENV)/bin/coverage report --include "src/vfr/$$package/*" --fail-under $(MIN_COVERAGE_PERCENT) || status=1; \
	done; exit $$status

test-live:
	PYTHON=$(PYTHON) sh tests/live/setup.sh
	.venv-live/bin/pytest -q -rP -m live

lint: $(VENV)/has-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

bench: $(VENV)/has-bench
	$(VENV)/bin/python tests/benchmarks/run.py

# Each target installs only what it needs: the package alone, or with one of its extras.
$(VENV)/has-%: pyproject.toml
	@$(if $(wildcard $(VENV)/bin/python),$(VENV)/bin/python,$(PYTHON)) -c '$(CHECK_PYTHON_VERSION)'
	test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python $(INSTALL) --editable ".$(filter-out [vfr],[$*])"
	$(VENV)/bin/python -m compileall -q src
	touch $@ $(VENV)/has-vfr $(if $(filter dev bench,$*),$(VENV)/has-test)

# Firefox's driver, which Debian does not package. It needs micromamba.
.venv-gecko/bin/geckodriver:
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-gecko --override-channels --channel conda-forge geckodriver
