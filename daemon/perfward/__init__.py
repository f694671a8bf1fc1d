"""A streaming performance anomaly detector.

The stable interfaces are the commands, files, messages, routes and metrics in the manual.
Every module below this one is internal.
"""

__version__ = "0.2.0"
__all__ = ["__version__"]
