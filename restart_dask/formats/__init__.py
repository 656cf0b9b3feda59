"""Stored formats, one module each, to and from `Batch` and `History`."""
