"""Windows from telemetry. A source reads tallies, and the assembler makes windows from them."""
