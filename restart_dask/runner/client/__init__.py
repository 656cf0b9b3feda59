"""The process that runs a batch: it decides what starts, and keeps the journal."""
