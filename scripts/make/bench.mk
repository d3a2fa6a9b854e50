.PHONY: bench
# Needs wrk and h2load (Debian: wrk, nghttp2-client).
bench: build triton ultralytics $(DEPS)/models/all-MiniLM-L6-v2.onnx
	go run ./perf/bench/serve -peers $(DEPS)/triton -python $(DEPS)/ultralytics/bin/python \
		-yolo "$$NESO_TESTDATA/yolo11n/yolo11n-dynamic.onnx" -minilm $(DEPS)/models/all-MiniLM-L6-v2.onnx $(ARGS)
