# uv from PATH, or else a private copy that the rule below installs.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked --all-extras

# The tests start many interpreters, and each would compile every module anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo demo-real generated lint quick test test-all test-sandbox test-rest test-real bench

setup: | $(UV)
	$(UV) sync --locked --all-extras

demo: setup
	$(RUN) dispatcher demo

demo-real: setup
	$(RUN) dispatcher demo --real

# The chart's CRDs, roles, schema and dashboard, and docs/reference.md.
generated: setup
	$(RUN) python -m tools

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

# The sandbox's tests spend much of their time waiting, so everything else runs beside them.
test test-all: setup
	$(MAKE) --no-print-directory --keep-going --jobs=2 test-sandbox lint test-rest

# For use between commits.
quick: setup
	$(MAKE) --no-print-directory --keep-going --jobs=2 lint test-rest REST='not sandbox and not slow'

test-sandbox: setup
	$(RUN) pytest -m sandbox; simulated=$$?; $(RUN) pytest --real -m 'not slow' && exit $$simulated

# Every test on real kubelets. `make test` runs the short ones.
test-real: setup
	$(RUN) pytest --real

REST := not sandbox

# The sandbox's tests take longest, so these yield the cores to them.
test-rest: setup
	nice -n 7 $(RUN) pytest -m '$(REST)' -q -p no:cacheprovider

# All of them, one after another, even if some miss a target. For one: make bench ONLY=scale ARGS='--members 10'
ONLY ?= $(basename $(notdir $(shell grep -l '"__main__"' benchmarks/*.py)))

bench: setup
	@failed=; for name in $(ONLY); do \
		echo "== $$name"; $(RUN) python -m benchmarks.$$name $(ARGS) || failed="$$failed $$name"; \
	done; test -z "$$failed" || { echo "Failed, or missed a target:$$failed"; exit 1; }

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
