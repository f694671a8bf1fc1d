"""Windows, corrections and verdicts as they are sent and written, with their limits."""
