"""Request windows from whatever histograms a Prometheus has. Nothing is configured or remembered about them."""
