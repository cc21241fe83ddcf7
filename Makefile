PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST := .venv-oldest/.installed
LAUNCHING := tests/launch tests/own tests/learners/test_on_an_accelerator.py
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
BASELINES := random no-irs random-phases scheme-1 scheme-2 joint

.PHONY: run test test-quality test-launch test-oldest lint bench install

run: $(INSTALLED)
	$(BIN)/irslab train --out results/run/ddpg
	for method in $(BASELINES); do \
		$(BIN)/irslab evaluate --method $$method --out results/run/$$method || exit; \
	done
	$(BIN)/irslab report results/run

test: lint
	$(PYTEST) -m 'not slow' $(addprefix --ignore ,$(LAUNCHING))

test-quality: $(INSTALLED)
	$(PYTEST) -m slow $(addprefix --ignore ,$(LAUNCHING))

test-launch: $(INSTALLED)
	$(PYTEST) $(LAUNCHING)

test-oldest: $(OLDEST)
	$(BIN)/hatchling build --target wheel --directory .venv-oldest
	$(BIN)/uv pip install --python .venv-oldest --offline --no-deps --reinstall .venv-oldest/*.whl
	tests/packaging/smoke.sh .venv-oldest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.peers

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

$(OLDEST): $(INSTALLED)
	$(BIN)/uv venv --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install --system-certs --python .venv-oldest --resolution lowest-direct -r pyproject.toml
	touch $@
