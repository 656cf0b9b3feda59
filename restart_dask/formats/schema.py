"""The JSON Schema of the batch file, derived from the model that reads it."""

from typing import Any

from restart_dask.model.overlay import Overlay


def json_schema() -> dict[str, Any]:
    schema = Overlay.model_json_schema()
    title = {"title": "restart-dask batch file"}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema | title
