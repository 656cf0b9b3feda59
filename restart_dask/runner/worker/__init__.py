"""What runs on a worker's machine: the supervisors of jobs, and their spool."""
