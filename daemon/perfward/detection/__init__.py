"""The detector: pure, deterministic, and free of clocks and I/O."""
