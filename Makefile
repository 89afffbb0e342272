BIN := .venv/bin
UV := .tools/uv/bin/uv
PYTHON ?= python3
PROTOS := $(wildcard protos/samegrain/proto/v1/*.proto)
PROTO_OUT ?= libs
SEEDS ?= 0 1 2
BENCHMARKS ?= explicit automatic scenarios files connectors scale cluster datasets dataset_quality dataset_overload review ids router rpc spark

# uv trusts the certificates that the system does, as pip and npm do.
export UV_SYSTEM_CERTS := true

.PHONY: install demo servers kernels test chaos check-exits check-install weights cross-validate train cross-validate-answers bench lint format proto reference lock

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

.venv/installed: pyproject.toml requirements.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.txt --editable .
	$(BIN)/python -m compileall -q libs app services
	touch $@

.venv-peers/installed: benchmarks/peers.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv-peers
	$(UV) pip install --quiet --python .venv-peers --compile-bytecode --requirement $<
	touch $@

.venv-training/installed: pyproject.toml requirements.txt training/requirements.txt
	$(PYTHON) -m venv .venv-training
	.venv-training/bin/pip install --quiet --constraint requirements.txt --requirement training/requirements.txt --editable .
	touch $@

examples/node/node_modules: examples/node/package.json
	if command -v npm >/dev/null; then npm install --silent --no-audit --no-fund --no-package-lock --prefix examples/node && touch $@; fi

demo: install
	mkdir -p build
	$(BIN)/samegrain dedupe examples/companies.csv --id id -o build/companies.csv --report build/companies.html
	$(BIN)/samegrain evaluate build/companies.csv examples/companies.truth.csv

servers:
	scripts/install-servers

kernels: install
	$(BIN)/python -m compileall -q libs app services
	$(BIN)/python -m samegrain.matching.pipeline

test: kernels servers examples/node/node_modules
	$(BIN)/pytest --numprocesses 3 --dist loadfile --quiet -rs

chaos: kernels servers
	$(BIN)/pytest -m chaos --timeout 3600 --capture no

check-exits: kernels
	scripts/check-exits $(RUNS)

check-install: | $(UV)
	scripts/check-install $(VERSIONS)

# Asked for together, they make the training tables once.
weights cross-validate: train
train: .venv-training/installed
	$(if $(filter weights,$(MAKECMDGOALS)),.venv-training/bin/python -m training.lexicon)
	.venv-training/bin/python -m training $(filter weights cross-validate,$(MAKECMDGOALS)) --seeds $(SEEDS)

cross-validate-answers: .venv-training/installed
	.venv-training/bin/python -m training.answers

bench: kernels servers .venv-peers/installed
	@status=0; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint
	$(BIN)/buf format --diff --exit-code
	rm -rf build/proto && mkdir -p build/proto && $(MAKE) --silent proto PROTO_OUT=build/proto
	diff --recursive --exclude __init__.py --exclude __pycache__ build/proto/samegrain/proto libs/samegrain/proto
	$(BIN)/python scripts/write_reference.py build/reference
	diff --recursive build/reference docs/reference || { echo "Run make reference."; exit 1; }

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/buf format --write

proto:
	PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -I protos --python_out=$(PROTO_OUT) \
		--grpc_python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) --mypy_grpc_out=quiet,only_sync:$(PROTO_OUT) $(PROTOS)

reference: install
	$(BIN)/python scripts/write_reference.py docs/reference

COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: | $(UV)
	$(COMPILE) pyproject.toml --all-extras --group dev --output-file requirements.txt
	$(COMPILE) --group peers --constraint requirements.txt --output-file benchmarks/peers.txt

-include k8s/targets.mk
