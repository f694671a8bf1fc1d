"""Four-week replays of public measurements with injected faults."""
