apiVersion: 1
providers:
  - name: neso
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
