"""When to kill a try and start again."""
