PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# As pip does for any other package. Under PYTHONDONTWRITEBYTECODE every process would do it anew.
BYTECODE := $(BIN)/python -m compileall -q stream connectors

.PHONY: demo live test lint bench

demo: $(VENV)/.core
	$(BIN)/unflip demo

# A simulated stream whose boundary and flip rates change every 20,000 events.
live: $(VENV)/.core
	@state=$$(mktemp -d) && trap 'rm -rf "$$state"' EXIT INT TERM && \
	$(BIN)/unflip simulate - --events 0 --rate 1000 --drift 20000 --drift-noise 0.15,0.25 \
	| $(BIN)/unflip run - --state "$$state"

# Numba's cache misses a change to a function in another file, so the tests start from none.
# Many tests wait for servers, so three workers suit even two cores.
test: $(VENV)/.test
	find stream connectors -name '*.nb[ci]' -delete
	$(BYTECODE)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	$(BYTECODE)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.kafka
	$(BIN)/python -m benchmarks.workers

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
