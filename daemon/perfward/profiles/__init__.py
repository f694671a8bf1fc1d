"""Spaces, change profiles and bundles: what is known about a system before it is watched."""
