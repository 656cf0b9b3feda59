"""Running a batch on Dask."""
