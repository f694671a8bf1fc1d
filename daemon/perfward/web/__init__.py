"""What people and Prometheus see: metrics, pages, the report, and the HTTP server."""
