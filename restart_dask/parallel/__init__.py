"""Fork and join on Dask."""
