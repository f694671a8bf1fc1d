"""Many services at once: admission before the detectors, and what is kept about each. No I/O."""
