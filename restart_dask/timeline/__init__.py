"""A night as arrays, the passes over them, and forecasts."""
