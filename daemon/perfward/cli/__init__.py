"""The command line: a thin module per command. Each imports what it needs late, so that `--help` is quick."""
