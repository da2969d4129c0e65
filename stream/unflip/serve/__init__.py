"""What an operator sees: Prometheus metrics, the HTTP API, the dashboard and the report."""
