"""The JSON Schema of the batch file, derived from the model that reads it."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from restart_dask.model.calendars import Calendar
from restart_dask.model.overlay import Overlay


class _WithShorthands(GenerateJsonSchema):
    """Adds what the model's validators accept besides the full forms."""

    def tuple_schema(self, schema: core_schema.TupleSchema) -> JsonSchemaValue:
        several = super().tuple_schema(schema)
        return {"anyOf": [several, several["items"]]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        mapping = super().model_schema(schema)
        return {"anyOf": [mapping, {"type": "string"}]} if schema["cls"] is Calendar else mapping

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


def json_schema() -> dict[str, Any]:
    schema = Overlay.model_json_schema(schema_generator=_WithShorthands)
    title = {"title": "restart-dask batch file"}
    return {"$schema": _WithShorthands.schema_dialect} | schema | title
