BIN := .venv/bin
UV := .tools/uv/bin/uv
PYTHON ?= python3
PROTOS := $(wildcard protos/samegrain/proto/v1/*.proto)
PROTO_OUT ?= libs

.PHONY: install proto

install: .venv/installed

$(UV):
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv==0.14.0

proto:
	PATH=$(BIN):$$PATH $(BIN)/python -m grpc_tools.protoc -I protos --python_out=$(PROTO_OUT) \
		--grpc_python_out=$(PROTO_OUT) --mypy_out=quiet:$(PROTO_OUT) --mypy_grpc_out=quiet,only_sync:$(PROTO_OUT) $(PROTOS)
