"""A simulated service, and a story told with it."""
