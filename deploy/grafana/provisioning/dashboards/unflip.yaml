apiVersion: 1

providers:
  - name: unflip
    type: file
    options:
      path: /etc/grafana/dashboards
