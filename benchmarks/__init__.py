"""Detection quality, speed and memory. See docs/method.md and docs/sizing.md."""
