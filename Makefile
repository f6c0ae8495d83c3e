# Each target does its own set-up. Needed: Python 3.10 or later, make and a C++17 compiler.
PYTHON ?= python3
VERSIONS ?= 2.14 2.15 2.16 2.17 2.18 2.19 2.20 2.21 2.22 tensorflow==2.22.*
ARCH ?= $(shell uname -m)

LEFT_TO_TEST_ALL := process or browser or prometheus or slow or install

BIN := .venv/bin
ENV := .venv/installed
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo test test-all lint test-versions test-arm test-conda test-install verdicts recordings bench soak generate wheel lock clean

demo: $(ENV)
	@$(BIN)/tfmetrics demo $(ARGS)

test: $(ENV)
	$(BIN)/pytest -n 2 --dist loadgroup -m "smoke or not ($(LEFT_TO_TEST_ALL))" $(ARGS)

# The slow tests that go by the clock get the machine to themselves.
test-all: $(ENV)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not install and not (slow and flaky)" $(ARGS)
	$(BIN)/pytest -m "slow and flaky" $(ARGS)

lint: $(ENV)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-versions: $(ENV)
	set -f; scripts/test-versions $(VERSIONS)

test-arm: $(ENV)
	$(MAKE) wheel ARCH=aarch64
	scripts/test-arm $(ARGS)

test-conda: $(ENV)
	scripts/test-conda $(ARGS)

test-install: $(ENV)
	$(BIN)/pytest -m install

verdicts: $(ENV)
	$(BIN)/python tests/verdicts/judging.py $(ARGS)

recordings: $(ENV)
	$(BIN)/python tests/verdicts/judging.py --record $(ARGS)

bench: $(ENV)
	$(BIN)/python -m benchmarks $(ARGS)

soak: $(ENV)
	$(BIN)/python -m benchmarks.soak
	$(BIN)/python -m benchmarks.soak_stacks
	scripts/test-asan

generate: $(ENV)
	$(BIN)/python scripts/metrics_table.py > docs/metrics.md
	$(BIN)/python scripts/options_table.py --write
	$(BIN)/python scripts/probes_table.py --write
	$(BIN)/python -m deploy.generate

# auditwheel checks the symbols that the wheel needs, and tags it with the oldest glibc that has them.
wheel: $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint requirements.lock auditwheel patchelf
	rm -rf build/wheel dist/*$(ARCH).whl
ifeq ($(ARCH),$(shell uname -m))
	$(BIN)/uv build --quiet --python $(BIN)/python --out-dir build/wheel .
else
	scripts/cross-compile $(ARCH) build/wheel
endif
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-header --no-annotate \
		--group dev pyproject.toml --output-file requirements.lock

clean:
	rm -rf .venv build dist *.egg-info tfmetrics/*.so tfmetrics/*/*.so

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.lock uv

$(ENV): requirements.lock pyproject.toml setup.py $(wildcard tfmetrics/*/*.c tfmetrics/*/*.cc tfmetrics/*/*.h) | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
		--requirement requirements.lock --reinstall-package tfmetrics --editable .
	touch $@
