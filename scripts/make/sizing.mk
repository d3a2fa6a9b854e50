# Timed checks of the planner, the tuner and the sweep. ARGS=-short makes each quick.
.PHONY: bench-plan bench-tune bench-sweep vllm
MINILM := $(DEPS)/models/all-MiniLM-L6-v2.onnx

bench-plan: build $(ENV)/.python
	go run ./perf/bench/sizing $(ARGS) plan

bench-tune: build $(MINILM)
	go run ./perf/bench/sizing -minilm $(MINILM) $(if $(NESO_TESTDATA),-yolo $(NESO_TESTDATA)/yolo11n/yolo11n-dynamic.onnx) $(ARGS) tune

bench-sweep: build vllm
	go run ./perf/bench/sizing -vllm $(DEPS)/vllm $(ARGS) sweep

vllm:
	@perf/bench/sizing/install-vllm $(DEPS)/vllm

$(MINILM):
	curl --fail --silent --show-error --location --create-dirs --output $@.part https://huggingface.co/Xenova/all-MiniLM-L6-v2/resolve/main/onnx/model.onnx
	mv $@.part $@
