"""The scheduling problem as flat arrays, and the passes that time it."""
