# A gateway in front of workers that serve YOLO; docs/deployment.md explains it.
name: neso

x-neso: &neso
  image: neso:cpu
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The gateway and Prometheus find every worker, in any number, under one name.
x-worker: &worker
  <<: *neso
  networks:
    default:
      aliases: [workers]

services:
  gateway:
    <<: *neso
    pull_policy: never
    command: [serve, --model-repository=/models, "--allowed-host=gateway,${NESO_HOSTS:-localhost}"]
    environment:
      NESO_API_KEY:
    volumes: ["${NESO_GATEWAY_MODELS:-./deploy/gateway}:/models:ro"]
    ports:
      - "${NESO_PUBLISH:-127.0.0.1}:8000:8000"
      - "${NESO_PUBLISH:-127.0.0.1}:8001:8001"
      - "127.0.0.1:8002:8002"
    depends_on:
      cpu: {condition: service_healthy}

  # Fills the workers' repository once. ONNX Runtime runs the GPU's copy.
  models:
    image: neso:cpu
    build: {context: ., dockerfile: deploy/Dockerfile, target: cpu}
    entrypoint: [sh, -ec]
    command:
      - |
        test -d /models/cpu/yolov11 || neso add "$$MODEL" --name yolov11 --model-repository /models/cpu
        test -d /models/gpu/yolov11 || neso add "$$MODEL" --name yolov11 --model-repository /models/gpu --backend onnxruntime
    environment:
      MODEL: ${NESO_MODEL:-yolo11n}
    volumes: ["models:/models"]
    healthcheck: {disable: true}

  cpu:
    <<: *worker
    pull_policy: never
    command: [serve, --model-repository=/models/cpu, --exit-delay-secs=3]
    volumes: ["models:/models:ro"]
    depends_on:
      models: {condition: service_completed_successfully}

  gpu:
    <<: *worker
    profiles: [gpu]
    image: neso:gpu
    build: {context: ., dockerfile: deploy/Dockerfile, target: gpu}
    command: [serve, --model-repository=/models/gpu, --exit-delay-secs=3]
    volumes: ["models:/models:ro"]
    depends_on:
      models: {condition: service_completed_successfully}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  # An NPU's SDK and compiled model come from its vendor, so both are yours to supply.
  npu:
    <<: *worker
    profiles: [npu]
    image: ${NESO_NPU_IMAGE:-neso:npu}
    command: [serve, --model-repository=/models, --exit-delay-secs=3]
    volumes: ["${NESO_NPU_MODELS:-./models/npu}:/models:ro"]
    devices: ["${NESO_NPU_DEVICE:-rebellions.ai/npu=all}"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes: ["./deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    # Anyone on this machine may look; there is no account, and so no default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/neso.json
    volumes: ["./deploy/grafana:/etc/grafana/provisioning:ro"]
    ports: ["127.0.0.1:3000:3000"]

volumes:
  models:
  prometheus:
