"""The public verbs."""

from restart_dask.api.display import Views
from restart_dask.model.result import Result

Result.display = Views()
