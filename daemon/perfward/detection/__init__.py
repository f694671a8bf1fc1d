"""The protocol of a signal, and what signals are built from."""
