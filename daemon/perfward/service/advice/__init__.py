"""Which change of configuration would help a service."""
