"""One module for each command, whose `document` says what its result means."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from restart_dask.views.document import Document

_MODULES = {
    "Advice": "restarts",
    "Backtest": "backtest",
    "BatchAdvice": "restarts",
    "Certificates": "certificates",
    "Explanation": "explain",
    "Forecast": "forecast",
    "IfWhat": "if_what",
    "Imported": "importing",
    "Profile": "profile",
    "Run": "run",
    "RunStatus": "status",
    "WhatIf": "what_if",
}
"""By the name of the result's class, so that showing one kind imports no other."""


def document_of(result: Any) -> Document:
    """The document of any command's result, naming the inputs that it came from."""
    module = import_module(f"{__name__}.{_MODULES[type(result).__name__]}")
    document: Document = module.document(result)
    return replace(document, inputs=result.inputs)
