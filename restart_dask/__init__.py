"""Get a nightly batch finished on time."""

__version__ = "0.1.0"
