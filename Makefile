# Everything that is installed lands in .deps/; delete it to start over.
DEPS := $(abspath $(or $(realpath .deps),.deps))
ENV := $(DEPS)/env
TOOLS := $(DEPS)/tools
VERSION := $(shell git describe --tags --always --dirty 2>/dev/null)

export PATH := $(ENV)/bin:$(TOOLS)/bin:$(PATH)
export PKG_CONFIG_PATH := $(ENV)/lib/pkgconfig
export CGO_LDFLAGS := -O2 -Wl,-rpath,$(ENV)/lib

.PHONY: build demo test test-go test-python lint generate bench-video shell

build: $(ENV)/.done
	go build -ldflags '-X github.com/neso/neso/gateway.Version=$(VERSION)' -o bin/ ./cmd/...
	ln -sf neso bin/tritonserver
	ln -sf neso bin/perf_analyzer

demo: build
	@scripts/demo "$$WEIGHTS" "$$VIDEO"

test: test-go test-python

test-go: build
	go test -race ./...

test-python: build $(ENV)/.python
	python -m pytest

lint: $(ENV)/.python $(TOOLS)/.done
	golangci-lint run
	ruff check
	ruff format --check
	mypy

generate: $(ENV)/.python $(TOOLS)/.done
	cd protocol/pb && buf format --write && buf generate
	python yolo/shapes/make_model.py yolo/shapes/shapes.onnx

bench-video: build
	perf/bench/peers/install-ultralytics $(DEPS)/ultralytics
	go run ./perf/bench/video -python $(DEPS)/ultralytics/bin/python $(ARGS)

# A shell in which `go test` and `go build` find OpenCV, ffmpeg and the runtimes.
shell: $(ENV)/.done
	@$${SHELL:-bash}

# Each stamp is a copy of what was installed, so only a changed list installs again.
.PHONY: $(ENV)/.done $(TOOLS)/.done $(ENV)/.python
$(ENV)/.done:
	@cmp -s environment.yml $@ || { scripts/conda-env environment.yml $(ENV) && cp environment.yml $@; }

$(TOOLS)/.done:
	@cmp -s scripts/tools.yml $@ || { scripts/conda-env scripts/tools.yml $(TOOLS) && cp scripts/tools.yml $@; }

$(ENV)/.python: $(ENV)/.done
	@cmp -s tests/requirements.txt $@ || { python -m pip install --quiet --root-user-action=ignore -r tests/requirements.txt && cp tests/requirements.txt $@; }
