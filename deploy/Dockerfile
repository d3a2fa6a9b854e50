# From the root of the checkout: docker build -f deploy/Dockerfile --target cpu -t neso:cpu .

FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY . .
ARG VERSION=dev
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    GOTOOLCHAIN=auto go build -trimpath -ldflags "-s -w -X github.com/neso/neso/gateway.Version=$VERSION" -o /out/ ./cmd/neso \
    && ln -s neso /out/tritonserver \
    && ln -s neso /out/perf_analyzer

# What both images share. CUDA comes as Python packages, so the GPU image needs no other base.
FROM python:3.12-slim-bookworm AS base
RUN useradd --uid 10001 --create-home neso && install -d -o neso -g neso /models
# A container is reached from outside; what it admits is decided where its ports are published.
ENV NESO_ADDRESS=0.0.0.0 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
EXPOSE 8000 8001 8002
HEALTHCHECK --interval=5s --timeout=5s --start-period=10m \
    CMD ["python3", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/v2/health/ready'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["neso"]
CMD ["serve", "--model-repository=/models"]

FROM base AS gpu
# Further Python packages for your models, such as torch.
ARG PACKAGES=""
RUN pip install "onnxruntime-gpu[cuda,cudnn]==1.24.*" numpy $PACKAGES \
    && ls -d /usr/local/lib/python3.12/site-packages/nvidia/*/lib > /etc/ld.so.conf.d/cuda.conf \
    && ldconfig
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001

FROM base AS cpu
ARG PACKAGES=""
RUN pip install "onnxruntime==1.24.*" "openvino==2026.*" numpy $PACKAGES
COPY --from=build /out/ /usr/local/bin/
USER 10001:10001
