"""Change profiles from production history."""
