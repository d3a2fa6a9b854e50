# Everything that is installed lands in .deps/; delete it to start over.
DEPS := $(abspath $(or $(realpath .deps),.deps))
ENV := $(DEPS)/env
TOOLS := $(DEPS)/tools
VERSION := $(shell git describe --tags --always --dirty 2>/dev/null)

export PATH := $(ENV)/bin:$(TOOLS)/bin:$(PATH)
export PKG_CONFIG_PATH := $(ENV)/lib/pkgconfig
export CONDA_PREFIX := $(ENV)
# The tag leaves out parts of the Cloud Storage client that we never use, and that weigh on every start.
export GOFLAGS := $(shell go env GOFLAGS) -trimpath -tags=disable_grpc_modules
export GORACE := atexit_sleep_ms=0
export CGO_LDFLAGS := -O2 -Wl,-rpath,$(ENV)/lib

.PHONY: build build-race demo test test-go test-python test-agreement lint generate bench-video shell

build: $(ENV)/.done
	go build -ldflags '-X github.com/neso/neso/gateway.Version=$(VERSION)' -o bin/ ./cmd/...
	ln -sf neso bin/tritonserver
	ln -sf neso bin/perf_analyzer

# The programs that end-to-end tests run.
build-race: $(ENV)/.done
	go build -race -o bin/race/ ./cmd/...
	ln -sf neso bin/race/tritonserver
	ln -sf neso bin/race/perf_analyzer

demo: build
	@scripts/demo "$$WEIGHTS" "$$VIDEO"

test: test-go test-python

test-go: build-race
	go test -race -short ./...

test-python: build-race $(ENV)/.python triton
	python -m pytest

test-agreement: build-race
	go test -v -timeout 30m -run Agree ./tests/video

lint: $(ENV)/.python $(TOOLS)/.done
	golangci-lint run
	ruff check
	ruff format --check
	mypy

generate: $(ENV)/.python $(TOOLS)/.done
	cd protocol/pb && buf format --write && buf generate
	python yolo/shapes/make_model.py yolo/shapes/shapes.onnx

bench-video: build ultralytics
	go run ./perf/bench/video -python $(DEPS)/ultralytics/bin/python $(ARGS)

# A shell in which `go test` and `go build` find OpenCV, ffmpeg and the runtimes.
shell: $(ENV)/.done
	@$${SHELL:-bash}

# The programs that we compare ourselves with.
.PHONY: triton ultralytics
triton:
	@[ -e $(DEPS)/triton/.complete ] || { scripts/conda-env perf/bench/peers/triton-python.yml $(DEPS)/triton-python && \
		PATH=$(DEPS)/triton-python/bin:$$PATH perf/bench/peers/install-triton $(DEPS)/triton; }

ultralytics:
	@perf/bench/peers/install-ultralytics $(DEPS)/ultralytics

# Heavy checks, benchmarks and packaging.
include $(wildcard scripts/make/*.mk)

# Each stamp is a copy of what was installed, so only a changed list installs again.
.PHONY: $(ENV)/.done $(TOOLS)/.done $(ENV)/.python
$(ENV)/.done:
	@cmp -s environment.yml $@ || { scripts/conda-env environment.yml $(ENV) && cp environment.yml $@; }

$(TOOLS)/.done:
	@cmp -s scripts/tools.yml $@ || { scripts/conda-env scripts/tools.yml $(TOOLS) && cp scripts/tools.yml $@; }

$(ENV)/.python: $(ENV)/.done
	@cmp -s tests/requirements.txt $@ || { python -m pip install --quiet --root-user-action=ignore -r tests/requirements.txt && cp tests/requirements.txt $@; }
