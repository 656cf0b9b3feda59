"""Following a night as it runs, and raising alerts while there is time to act."""
