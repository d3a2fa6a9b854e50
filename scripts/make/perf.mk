.PHONY: bench-perf
# Needs h2load (Debian: nghttp2-client).
bench-perf: build triton
	go run ./perf/bench/loadgen -peers $(DEPS)/triton $(ARGS)

# The load generator's output is compared with perf_analyzer's.
test-go: triton
