"""Request tallies from whichever histograms a Prometheus has. They are discovered anew for each range of time."""
