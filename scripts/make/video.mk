.PHONY: test-rtsp test-video-triton test-demo

test-rtsp: build-race
	@[ -e $(DEPS)/mediamtx/bin/mediamtx ] || scripts/conda-env scripts/mediamtx.yml $(DEPS)/mediamtx
	NESO_MEDIAMTX=$(DEPS)/mediamtx/bin/mediamtx go test -count 1 -v -run RTSP ./tests/video

test-video-triton: build-race triton
	@[ -e $(DEPS)/triton-onnxruntime ] || $(DEPS)/triton/bin/pip install --quiet --no-deps --target $(DEPS)/triton-onnxruntime onnxruntime
	NESO_TRITON=$(DEPS)/triton/bin/tritonserver NESO_TRITON_PACKAGES=$(DEPS)/triton-onnxruntime go test -count 1 -v -run TestTriton ./tests/video

test-demo: build-race
	NESO_TEST_DEMO=1 go test -count 1 -v -run Demo ./tests/video
