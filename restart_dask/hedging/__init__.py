"""Backups and restarts of Python calls, with delays that are learned as the calls run.

`learner` decides when a call gets another try, from `delays` and `throttles`. `threads`,
`coroutines` and `runner.exec.function` make the tries. On a cluster each worker's `link` shares
what it learns through the scheduler's `extension`. Workers import this package, so it imports no
library but NumPy and Dask.
"""
