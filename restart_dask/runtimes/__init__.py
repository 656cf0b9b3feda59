"""The run-time model: what history says of each job's run time, lag and failures."""
