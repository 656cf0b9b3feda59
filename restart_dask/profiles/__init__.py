"""What history says of each job's run time."""
