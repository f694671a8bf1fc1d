"""`perfward init`: from a history of windows to a folder that a daemon runs from."""
