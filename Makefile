PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint docs bench

demo: .venv/installed
	$(BIN)/babblekit demo --out out/demo

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "not slow and not cluster and not browser"

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m "slow or cluster or browser"

docs: .venv/installed
	$(BIN)/python tools/build_reference.py

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About two hours. `make bench ONLY="grow small"` times one command and no peer.
PEERS := mfcc widrow_hoff neighbours corpora alignment voice vowels imitation chain abx classifier experiments against_r paper_size
bench: .venv/installed-bench
	$(BIN)/python benchmarks/commands.py $(ONLY)
	$(if $(ONLY),,failed=0; for script in $(PEERS); do echo "$$script:"; $(BIN)/python benchmarks/$$script.py || failed=1; done; exit $$failed)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@
