PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# As pip does for any other package. Under PYTHONDONTWRITEBYTECODE every process would do it anew.
BYTECODE := $(BIN)/python -m compileall -q stream connectors
KAFKA := .tools/kafka/.fetched

.PHONY: demo live live-kafka test test-fast test-kafka lint bench soak

demo: $(VENV)/.core
	$(BIN)/unflip demo

# A simulated stream whose boundary and flip rates change every 20,000 events.
live: $(VENV)/.core
	@state=$$(mktemp -d) && trap 'rm -rf "$$state"' EXIT INT TERM && \
	$(BIN)/unflip simulate - --events 0 --rate 1000 --drift 20000 --drift-noise 0.15,0.25 \
	| $(BIN)/unflip run - --noise auto --state "$$state"

# The same stream, through a broker of Apache Kafka.
live-kafka: $(VENV)/.confluent $(KAFKA)
	@$(BIN)/python -m tests.kafka.apache.live

# Many tests wait for servers, so three workers suit even two cores.
test: $(VENV)/.test
	$(BYTECODE)
	$(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder

test-fast: $(VENV)/.test
	$(BYTECODE)
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder -m 'not slow'

test-kafka: $(VENV)/.test $(KAFKA)
	$(BYTECODE)
	UNFLIP_TEST_KAFKA=apache $(BIN)/pytest tests/kafka

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The last release runs beside the peers, from git.
RELEASE ?= e6c4b1e
bench: $(VENV)/.bench $(KAFKA)
	$(BYTECODE)
	@export UNFLIP_RELEASE=$$(mktemp -d) && trap 'rm -rf "$$UNFLIP_RELEASE"' EXIT && \
	git archive $(RELEASE) | tar -x -C "$$UNFLIP_RELEASE" && \
	$(BIN)/python -m compileall -q "$$UNFLIP_RELEASE" && \
	for part in speed kafka join workers; do $(BIN)/python -m benchmarks.$$part || exit; done

# 1,000 kills. For a part of them: make soak FIRST=10 PIECES=5
FIRST ?= 0
PIECES ?= 40
soak: $(VENV)/.test
	$(BIN)/python -m tests.soak --first $(FIRST) --pieces $(PIECES)

$(KAFKA): tests/kafka/apache/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$(@D)"
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	@touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.bench $(VENV)/.confluent: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	@touch $@
