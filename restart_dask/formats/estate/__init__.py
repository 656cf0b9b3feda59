"""What AutoSys, Control-M and Airflow share, and how it becomes one night's batch.

A scheduler's reader only translates: it fills an `Estate` with job definitions whose conditions
name each other. `conversion.to_source` then settles what is hard, once for all three: containers,
the night to which a clock time belongs, yesterday's conditions, loops, recovery jobs and pools.
"""
