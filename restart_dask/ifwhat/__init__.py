"""The cheapest changes that reach a goal."""
