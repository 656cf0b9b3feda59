"""What AutoSys, Control-M and Airflow share, and how it becomes one night's batch.

A scheduler's reader only translates: it fills an `Estate` with entries whose conditions name
each other. `lowering.lower` then settles what is hard, once for all three: containers, the
night to which a clock time belongs, yesterday's conditions, loops, recovery jobs and pools.
"""
