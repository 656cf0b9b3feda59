"""What to expect of one night, from the batch file and the nights before it.

`medians` gives the typical night. It draws on `past`, which holds what history says whatever the
scenario: the `record` of each night, the `variation` of run times and lags, and `failures`.
"""

from restart_dask.profiles.outlook.medians import Outlook

__all__ = ["Outlook"]
