.PHONY: bench
# Needs wrk and h2load (Debian: wrk, nghttp2-client).
bench: build triton
	go run ./perf/bench/serve -peers $(DEPS)/triton $(ARGS)
