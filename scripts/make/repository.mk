# Slow checks of the model repository.
.PHONY: test-s3 test-text test-reloads bench-start

HEAVY_REPOSITORY := python -m pytest -s tests/python/heavy_repository.py -k

test-s3: build-race $(ENV)/.python
	@$(call conda-once,scripts/s3.yml,$(DEPS)/s3)
	$(HEAVY_REPOSITORY) s3

test-text: build-race $(ENV)/.python ultralytics $(DEPS)/models/all-MiniLM-L6-v2.onnx
	$(HEAVY_REPOSITORY) text_model

test-reloads: build $(ENV)/.python
	$(HEAVY_REPOSITORY) memory

bench-start: build $(ENV)/.python
	$(HEAVY_REPOSITORY) start_up
