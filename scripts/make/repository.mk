# Slow checks of the model repository.
.PHONY: test-s3 test-text test-reloads bench-start

HEAVY_REPOSITORY := python -m pytest -s tests/python/heavy_repository.py -k
MINILM := $(DEPS)/models/all-MiniLM-L6-v2/onnx/model.onnx

test-s3: build-race $(ENV)/.python
	@$(call conda-once,scripts/s3.yml,$(DEPS)/s3)
	$(HEAVY_REPOSITORY) s3

test-text: build-race $(ENV)/.python ultralytics $(MINILM)
	$(HEAVY_REPOSITORY) text_model

test-reloads: build $(ENV)/.python
	$(HEAVY_REPOSITORY) memory

bench-start: build $(ENV)/.python
	$(HEAVY_REPOSITORY) start_up

$(DEPS)/hub/bin/hf: | $(ENV)/.done
	python -m venv $(DEPS)/hub
	$(DEPS)/hub/bin/pip install --quiet --disable-pip-version-check huggingface_hub

$(MINILM): | $(DEPS)/hub/bin/hf
	$(DEPS)/hub/bin/hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx --local-dir $(DEPS)/models/all-MiniLM-L6-v2
