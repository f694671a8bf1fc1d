"""From the readings of any signals to a p-value and an incident."""
