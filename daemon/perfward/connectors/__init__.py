"""The daemon's ties to the world outside: Kafka, and the embedded store."""
