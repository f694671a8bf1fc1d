"""Advice, guards and an action's life cycle. No I/O."""
