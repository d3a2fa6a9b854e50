global:
  scrape_interval: 5s

scrape_configs:
  - job_name: gateway
    static_configs:
      - targets: ["gateway:8002"]
  - job_name: workers
    dns_sd_configs:
      - {names: [workers], type: A, port: 8002, refresh_interval: 5s}
