.PHONY: test-pytorch test-oldest-python bench-python-worker bench-recovery

# Go's tests start Python workers, which need numpy.
test-go: $(ENV)/.python

# The pytorch backend, YOLO11n as a model.py and BERT as TorchScript, against PyTorch run directly. It downloads the weights.
test-pytorch: build-race ultralytics
	[ -d $(DEPS)/pytorch ] || $(DEPS)/ultralytics/bin/python -m venv --system-site-packages $(DEPS)/pytorch
	$(DEPS)/pytorch/bin/pip install --quiet pytest 'transformers<5'
	$(DEPS)/pytorch/bin/python -m pytest -s tests/pytorch $(ARGS)

# The Python backend's tests with their models in Python 3.9, and the module as pip installs it there.
test-oldest-python: build-race $(ENV)/.python triton
	[ -d $(DEPS)/oldest-python ] || scripts/conda-env tests/python/oldest-python.yml $(DEPS)/oldest-python
	NESO_PYTHON=$(DEPS)/oldest-python/bin/python python -m pytest tests/python/test_python_backend.py
	$(DEPS)/oldest-python/bin/pip install --quiet --root-user-action=ignore .
	$(DEPS)/oldest-python/bin/python -I -c 'from triton_python_backend_utils import *'

bench-python-worker: $(ENV)/.python
	go test -run '^$$' -bench Worker ./backends/python $(ARGS)

# How long a small model takes to serve again after kill -9 under load.
bench-recovery: build-race $(ENV)/.python
	go test -count 1 -v -run KillUnderLoad ./tests/recovery
