"""The daemon as a process: its configuration, its logs, its signals and its parts."""
