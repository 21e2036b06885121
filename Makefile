# uv from PATH, or else a private copy that the rule below installs.
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --locked --all-extras

.PHONY: setup demo lint test

setup: | $(UV)
	$(UV) sync --locked --all-extras

demo: setup
	$(RUN) dispatcher demo

lint: setup
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

test: lint
	$(RUN) pytest

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv
