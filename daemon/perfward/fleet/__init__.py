"""Across services: admission, events, the audit trails, and what a daemon shows of them."""
