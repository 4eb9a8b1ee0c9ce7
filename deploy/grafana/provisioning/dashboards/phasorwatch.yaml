apiVersion: 1
providers:
  - {name: phasorwatch, type: file, options: {path: /etc/grafana/dashboards}}
