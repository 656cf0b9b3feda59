import json


def command() -> None:
    """Print the JSON Schema of the batch file, for an editor or a validator."""
    from restart_dask.formats.schema import json_schema

    print(json.dumps(json_schema(), indent=1))
