"""One module for each command, whose `document` says what its result means."""

from dataclasses import replace
from importlib import import_module
from typing import Any

from restart_dask.views.document import Document, Table

_MODULES = {
    "Advice": "restarts",
    "Backtest": "backtest",
    "BatchAdvice": "restarts",
    "Certificates": "certificates",
    "Explanation": "explain",
    "Forecast": "forecast",
    "GroupAdvice": "restarts",
    "HedgeAdvice": "hedging",
    "IfWhat": "if_what",
    "Imported": "importing",
    "LiveAdvice": "wait_or_restart",
    "Profile": "profile",
    "Run": "run",
    "RunStatus": "status",
    "Stragglers": "stragglers",
    "WhatIf": "what_if",
}
"""By the name of the result's class, so that showing one kind imports no other."""


def document_of(result: Any) -> Document:
    """The document of any command's result, naming the inputs that it came from."""
    module = import_module(f"{__name__}.{_MODULES[type(result).__name__]}")
    document: Document = module.document(result)
    if settings := result.settings:
        lines = [[line] for line in settings.text.splitlines()]
        written = Table(f"Settings for {settings.target}", [""], lines)
        document = replace(document, parts=[*document.parts, *settings.remarks, written])
    decisive = (f"{it.text[0].upper()}{it.text[1:]}." for it in document.notes if it.decisive)
    return replace(
        document,
        caveats=[*document.caveats, *decisive],
        notes=[note for note in document.notes if not note.decisive],
        inputs=result.inputs,
        batch=document.batch or result.batch_name,
    )
